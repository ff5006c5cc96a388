cmake_minimum_required(VERSION 3.18)
project(training NONE)
enable_testing()

find_program(SAMEBITS samebits REQUIRED)
set(gate gate --lock "${PROJECT_SOURCE_DIR}/samebits.lock" "${PROJECT_SOURCE_DIR}/scenarios")

add_test(NAME samebits COMMAND "${SAMEBITS}" ${gate})
# Alone, because a race shows only while it has the processors.
set_tests_properties(samebits PROPERTIES RUN_SERIAL TRUE)
add_custom_target(samebits-update COMMAND "${SAMEBITS}" ${gate} --update VERBATIM)
