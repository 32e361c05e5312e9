set(TASKGATE_SANITIZE "" CACHE STRING "Sanitizers for the whole build, such as address,undefined")

if(TASKGATE_SANITIZE)
    add_compile_options(-fsanitize=${TASKGATE_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_compile_definitions(_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=${TASKGATE_SANITIZE})
endif()
