# -DSHARDPLAN_SANITIZE=ON, with Clang: one build in which the tests and the fuzzers run under
# AddressSanitizer and UndefinedBehaviorSanitizer. See docs/testing.md.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer")

set(sanitizers -fsanitize=address,undefined,fuzzer-no-link)
# Unlike a link option, this reaches the projects that link the installed libraries.
link_libraries(${sanitizers})
add_compile_options(${sanitizers} -fno-sanitize-recover=all)
# The fuzzers follow edges alone. Tracing comparisons and calls would slow the searches severalfold.
add_compile_options(-fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)
# Checks indices against a container's size, where AddressSanitizer knows only its capacity.
add_compile_definitions(_GLIBCXX_ASSERTIONS)

# The packaged libraries were built by GCC without sanitizers. These keep the layout of Abseil's
# containers and the names of its templates as they are there.
add_compile_definitions(NDEBUG_SANITIZER)
add_compile_options(-fclang-abi-compat=17)
