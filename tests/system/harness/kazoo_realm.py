"""A pytest plugin for kazoo's own suite: the Kerberos realm that its test_sasl.py expects."""

import logging
import os

import pytest

from .authorities import Kdc

# The suite leaves clients running, whose complaints at exit would bury its summary.
logging.getLogger().addHandler(logging.NullHandler())


class KazooKdc(Kdc):
    REALM = "KAZOOTEST.ORG"


@pytest.fixture(scope="session", autouse=True)
def realm(tmp_path_factory):
    directory = tmp_path_factory.mktemp("realm")
    with KazooKdc(directory) as kdc:
        kdc.keytab("zookeeper/127.0.0.1").rename(directory / "server.keytab")
        kdc.keytab("client")
        os.environ.update(kdc.env, KRB5_TEST_ENV=str(directory), KRB5CCNAME=f"{directory}/tickets")
        yield
