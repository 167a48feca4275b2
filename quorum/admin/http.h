#pragma once

#include <functional>
#include <string_view>

#include "quorum/admin/pages.h"

namespace boost::asio {
class io_context;
}

namespace qfs::admin {

using PageAt = std::function<Page(std::string_view path)>;

// Takes over a listening socket, and answers one request a connection for as long as the loop
// lives.
void serve_http(boost::asio::io_context& loop, int listening_socket, PageAt page_at);

}  // namespace qfs::admin
