pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

rondo_layer(text rondo_base $<TARGET_NAME_IF_EXISTS:rondo_io> nlohmann_json::nlohmann_json PkgConfig::PCRE2
            PkgConfig::UTF8PROC)
