#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include <taskgate/observer.hpp>

/// Tells an observer of one task as a gate would, but at times that the test chooses.
class scripted_task {
public:
    scripted_task(taskgate::observer& listener, std::chrono::nanoseconds at,
                  std::string_view gate = "", std::string_view name = "")
        : listener_{listener}, event_{.gate = gate, .name = name, .id = ++last_id} {
        event_.queued += at;
        listener_.on_queued(event_);
    }
    scripted_task& start(std::chrono::nanoseconds at) {
        event_.attempt = ++attempts_;
        event_.started = taskgate::task_event::time_point{at};
        listener_.on_start(event_);
        return *this;
    }
    scripted_task& retry(std::chrono::nanoseconds at) {
        event_.ended = taskgate::task_event::time_point{at};
        listener_.on_retry(event_);
        event_.queued = event_.ended;
        event_.attempt = 0;
        return *this;
    }
    void end(std::chrono::nanoseconds at, taskgate::outcome result = taskgate::outcome::succeeded) {
        event_.ended = taskgate::task_event::time_point{at};
        listener_.on_end(event_, result);
    }

private:
    static inline std::uint64_t last_id = 0;
    taskgate::observer& listener_;
    taskgate::task_event event_;
    std::uint32_t attempts_ = 0;
};
