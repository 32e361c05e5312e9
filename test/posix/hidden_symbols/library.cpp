#include "library.hpp"

template <class Error>
std::exception_ptr made_in_library() {
    return std::make_exception_ptr(Error{"failed"});
}

template std::exception_ptr made_in_library<taskgate::error>();
template std::exception_ptr made_in_library<taskgate::cancelled>();
template std::exception_ptr made_in_library<taskgate::redis::refused>();
