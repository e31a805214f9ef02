# cmake -S examples/classify -B build/classify -DCMAKE_PREFIX_PATH=<where Slipstream is installed> \
#       -DLITERT_LIBRARY=<a library with LiteRT's C API, such as libtensorflowlite_c.so>
cmake_minimum_required(VERSION 3.16)
project(classify LANGUAGES CXX)

find_package(Slipstream 0.1 REQUIRED)
find_library(LITERT_LIBRARY tensorflowlite_c REQUIRED)

add_executable(classify classify.cc)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE Slipstream::slipstream ${LITERT_LIBRARY})
