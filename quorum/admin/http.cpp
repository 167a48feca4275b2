#include "quorum/admin/http.h"

#include <fmt/format.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <list>
#include <memory>

namespace qfs::admin {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr size_t kMaxHttpConnections = 64;
constexpr size_t kMaxRequestBytes = 8192;
constexpr auto kExchangeTimeout = std::chrono::seconds(10);
constexpr auto kAcceptRetry = std::chrono::milliseconds(100);

class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(tcp::socket socket, PageAt page_at)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), page_at_(std::move(page_at)) {}

  void begin() {
    timer_.expires_after(kExchangeTimeout);
    timer_.async_wait([weak = weak_from_this()](ErrorCode error) {
      if (const auto self = weak.lock(); self && !error) self->end();
    });
    read();
  }

  void end() {
    ErrorCode ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
  }

 private:
  // After the answer it reads on until the other side closes, since a reset could destroy it.
  void read() {
    socket_.async_read_some(asio::buffer(request_) + size_,
                            [self = shared_from_this()](ErrorCode error, size_t count) {
                              if (!error) self->answer_.empty() ? self->parse(count) : self->read();
                            });
  }

  void parse(size_t count) {
    size_ += count;
    ErrorCode error;
    http::request_parser<http::empty_body> parser;
    parser.skip(true);  // No page takes a body.
    parser.put(asio::buffer(request_, size_), error);
    if (error == http::error::need_more && size_ < request_.size()) return read();
    if (error) return write({400, "not an HTTP request of at most 8 KiB\n"}, true);
    const http::verb method = parser.get().method();
    if (method != http::verb::get && method != http::verb::head && method != http::verb::post) {
      return write({405, "only GET, HEAD and POST are allowed\n"}, true);
    }
    const std::string_view target = parser.get().target();
    write(page_at_(target.substr(0, target.find('?'))), method != http::verb::head);
  }

  void write(const Page& page, bool with_body) {
    const std::string_view reason = http::obsolete_reason(http::int_to_status(page.status));
    answer_ = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n"
        "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n{}",
        page.status, reason, page.content_type, page.body.size(), with_body ? page.body : "");
    size_ = 0;
    asio::async_write(socket_, asio::buffer(answer_),
                      [self = shared_from_this()](ErrorCode error, size_t) {
                        if (!error)
                          error = self->socket_.shutdown(tcp::socket::shutdown_send, error);
                        if (!error) self->read();
                      });
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  PageAt page_at_;
  std::array<char, kMaxRequestBytes> request_{};
  size_t size_ = 0;
  std::string answer_;
};

class HttpPort : public std::enable_shared_from_this<HttpPort> {
 public:
  HttpPort(asio::io_context& loop, int socket, PageAt page_at)
      : acceptor_(loop, tcp::v6(), socket), retry_(loop), page_at_(std::move(page_at)) {}

  void accept() {
    acceptor_.async_accept([self = shared_from_this()](ErrorCode error, tcp::socket socket) {
      if (!error) return self->admit(std::move(socket));
      self->retry_.expires_after(kAcceptRetry);
      self->retry_.async_wait([self](ErrorCode) { self->accept(); });
    });
  }

 private:
  // The oldest makes way, so that idle connections cannot shut out a health check.
  void admit(tcp::socket socket) {
    open_.remove_if([](const auto& each) { return each.expired(); });
    if (open_.size() == kMaxHttpConnections) {
      open_.front().lock()->end();
      open_.pop_front();
    }
    const auto exchange = std::make_shared<Exchange>(std::move(socket), page_at_);
    open_.push_back(exchange);
    exchange->begin();
    accept();
  }

  tcp::acceptor acceptor_;
  asio::steady_timer retry_;
  PageAt page_at_;
  std::list<std::weak_ptr<Exchange>> open_;
};

}  // namespace

void serve_http(asio::io_context& loop, int listening_socket, PageAt page_at) {
  std::make_shared<HttpPort>(loop, listening_socket, std::move(page_at))->accept();
}

}  // namespace qfs::admin
