// Compiles where -mtls-dialect=gnu2 is safe. Before glibc 2.40, a thread's first access through a
// descriptor in a dlopen'ed library can overwrite vector registers that the caller still needs.

#include <features.h>

#if !__GLIBC_PREREQ(2, 40)
#error "TLS descriptors are not safe with this C library"
#endif

int main() {}
