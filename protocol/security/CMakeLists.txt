# Plain names, so that the installed library needs no find modules. The packages are only checked.
pkg_check_modules(SASL REQUIRED libsasl2 krb5-gssapi)

quorumfs_library(security
  SOURCES credentials.cpp files.cpp jaas.cpp sasl_client.cpp sasl_server.cpp tls_context.cpp
          tls_stream.cpp
  USES qfs_wire OpenSSL::SSL fmt::fmt sasl2 gssapi_krb5)
