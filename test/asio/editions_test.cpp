// Without this, Boost 1.91's own headers clash with those of standalone Asio.
#define BOOST_ASIO_ENABLE_VERSION_NAMESPACE

#include <taskgate/asio.hpp>
#include <taskgate/boost_asio.hpp>

#include <doctest/doctest.h>
#include <asio/bind_executor.hpp>
#include <boost/asio/bind_executor.hpp>

TEST_CASE("one file may use a gate from both standalone Asio and Boost.Asio") {
    const taskgate::gate limit{1};
    asio::io_context standalone;
    boost::asio::io_context boosted;
    int sum = 0;
    const auto one = [] { return 1; };
    const auto add = [&](std::exception_ptr /*error*/, int value) { sum += value; };
    taskgate::standalone_asio::async_submit(limit, one, asio::bind_executor(standalone, add));
    taskgate::boost_asio::async_submit(limit, one, boost::asio::bind_executor(boosted, add));
    standalone.run();
    CHECK(sum == 1);
    boosted.run();
    CHECK(sum == 2);
}
