# One library with dsl/, so that a notebook or an app loads only that.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(heddle PRIVATE ${sources})
target_include_directories(heddle PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
