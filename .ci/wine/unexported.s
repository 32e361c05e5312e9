# A DLL would export these parts of zig's runtime, which clash with a program's own.
.section .drectve, "yni"
.ascii " -exclude-symbols:atexit,_CRT_INIT,__mingw_module_is_dll"
.ascii " -exclude-symbols:___chkstk,__unw_getcontext,unw_getcontext"
