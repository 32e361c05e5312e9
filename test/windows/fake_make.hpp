#pragma once

#include <string>

#include <doctest/doctest.h>

#include "../jobserver/offer.hpp"
#include "platform/windows_api.hpp"

/// Offers a semaphore as make would, at first with no token in it.
class fake_make {
public:
    fake_make() {
        REQUIRE(semaphore_ != nullptr);
        offer_jobserver(name);
    }

    void add(LONG tokens) const { REQUIRE(ReleaseSemaphore(semaphore_.get(), tokens, nullptr)); }

    /// Only this call reads a count without changing it.
    [[nodiscard]] int free_tokens() const {
        struct counts {
            LONG current = -1;
            LONG most = -1;
        } found;
        taskgate::detail::platform::system_function<LONG NTAPI(
            HANDLE, int, counts*, ULONG, ULONG*)>(L"ntdll.dll", "NtQuerySemaphore")(
            semaphore_.get(), 0, &found, sizeof found, nullptr);
        return found.current;
    }

    const std::string name = "gmake_semaphore_" + std::to_string(GetCurrentProcessId());

private:
    taskgate::detail::platform::owned_handle semaphore_{
        CreateSemaphoreA(nullptr, 0, 100, name.c_str())};
};
