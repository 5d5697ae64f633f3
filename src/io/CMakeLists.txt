rondo_layer(io rondo_base nlohmann_json::nlohmann_json)
target_link_libraries(rondo_io PRIVATE PkgConfig::xxhash)

# Headers only. Both libraries are loaded when a download begins, so that no other start waits for them.
find_package(CURL REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
target_include_directories(rondo_io SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${OPENSSL_INCLUDE_DIR})
target_compile_definitions(rondo_io PRIVATE RONDO_USER_AGENT="rondo/${PROJECT_VERSION}")
