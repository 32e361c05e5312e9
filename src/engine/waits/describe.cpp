#include "describe.hpp"

namespace taskgate::detail {
namespace {

std::string quoted(const std::string& text) { return '"' + text + '"'; }

std::string describe(const gate_node& gate) {
    const std::string& name = static_cast<const gate_state&>(gate).reporter.name();
    return name.empty() ? "an unnamed gate" : "gate " + quoted(name);
}

std::string describe(const task_tracker& tasks, const task& work) {
    return detail::describe(tasks.queue.claim_of(work), work.extras, work.traits.is_permit);
}

std::string describe(const key_queue& key) {
    return "key " + quoted(key.text.substr(1)) + " of " + describe(key.gate);
}

std::string describe(const scope& where) {
    return where.is_key ? describe(static_cast<const key_queue&>(where))
                        : describe(static_cast<const gate_node&>(where));
}

std::string describe(const obstacle& lacking) {
    const std::string place = lacking ? describe(*lacking.where) : "";
    switch (lacking.why) {
        case reason::slot:
            return "needs a slot of " + place;
        case reason::key:
            return "needs " + place;
        case reason::weight:
            return "needs capacity of " + place;
        case reason::rate:
            return "is held back by the rate of " + place;
        case reason::throttle:
            return "is held back by a throttle on " + place;
        case reason::retry:
            return "is behind a retry with " + place;
        case reason::pause:
            return "is held back by the pause of " + place;
        case reason::shared:
            return "is held back by the shared limit of " + place;
        case reason::none:
            break;
    }
    return "needs its turn and a thread";
}

std::string describe_goal(const task_tracker& tasks, const goal& wants) {
    switch (wants.what) {
        case goal::kind::future:
        case goal::kind::item:
            return describe(tasks, *wants.work);
        case goal::kind::members:
        case goal::kind::next_result:
            return "a group or range of " + describe(wants.gate);
        case goal::kind::place:
            return "a place in the queue of " + describe(wants.gate);
        case goal::kind::loan_returned:
        case goal::kind::slot_returned:
            return "work that has borrowed from it in " + describe(wants.gate);
        case goal::kind::idle:
        case goal::kind::drained:
        case goal::kind::threads_gone:
            break;
    }
    return describe(wants.gate) + " to be idle";
}

}  // namespace

std::optional<std::string> key_of(const claim& held) {
    if (held.key == nullptr || held.key->text.empty()) return std::nullopt;
    return held.key->text.substr(1);  // the first byte tells a string from an integer
}

std::string describe(const claim& held, const task_extras* extras, bool is_permit) {
    const std::string noun = is_permit ? "permit" : "task";
    const bool has_name = extras != nullptr && !extras->name.empty();
    const std::optional<std::string> key = key_of(held);
    return (has_name ? noun + ' ' + quoted(extras->name) : "a " + noun) +
           (key ? " with key " + quoted(*key) : "") + " of " + describe(*held.gate);
}

std::string describe(const task_tracker& tasks, const goal& wants, const task* queued,
                     const obstacle& lacking) {
    std::string text = describe_goal(tasks, wants);
    if (queued == nullptr) return text;
    text += queued == wants.work ? ", which " : ", where " + describe(tasks, *queued) + ' ';
    return text + describe(lacking);
}

}  // namespace taskgate::detail
