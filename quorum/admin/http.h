#pragma once

#include <functional>
#include <string_view>

#include "quorum/admin/pages.h"

namespace boost::asio {
class io_context;
}

namespace qfs::admin {

// Takes over a listening socket, and answers one request a connection for as long as the loop
// lives.
void serve_http(boost::asio::io_context& loop, int listening_socket,
                std::function<Page(std::string_view path)> page_at);

}  // namespace qfs::admin
