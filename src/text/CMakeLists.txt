pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
find_package(simdjson REQUIRED GLOBAL)

rondo_layer(text rondo_io nlohmann_json::nlohmann_json simdjson::simdjson
            PkgConfig::PCRE2 PkgConfig::UTF8PROC)
