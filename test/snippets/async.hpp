#pragma once

#include <coroutine>

#include <asio.hpp>

#include <taskgate/gate.hpp>

struct job {
    struct promise_type {
        job get_return_object();
        std::suspend_never initial_suspend() noexcept;
        std::suspend_never final_suspend() noexcept;
        void return_void();
        void unhandled_exception();
    };
};

struct Image {};
Image shrink(const Image& large);
void show(const Image& small);
taskgate::future<void> upload(const Image& small);

extern Image image;
extern asio::io_context io;
extern taskgate::gate compute;
