# SPDX-License-Identifier: Apache-2.0
# `make help` lists the targets. The module's own rules are in Kbuild.

BUILD = build
VERSION := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -fstack-protector-strong -D_FORTIFY_SOURCE=2
PACKAGES := libdw libelf liblzma libnl-genl-3.0 libprotobuf-c jansson zlib libpcre2-8 yaml-0.1

# pyroprof loads these on first use (daemon/base/library.h). $2 serves if the library is not found.
soname = $(or $(shell readelf -d "$$($(PKG_CONFIG) --variable=libdir $1 2>/dev/null)/$1.so" 2>/dev/null | \
	sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p'),$2)
LOADED_PACKAGES := libcurl ncursesw
CURL_SONAME := $(call soname,libcurl,libcurl.so.4)

# libncursesw.so is often a linker script. That names the soname first, as the library itself does.
NCURSES_SONAME := $(or $(shell grep -aos 'libncursesw\.so\.[0-9][0-9]*' \
	"$$($(CC) $(LDFLAGS) -print-file-name=libncursesw.so)" | head -n 1),libncursesw.so.6)

# PULL=0 builds without the pull endpoint and `view`, and so without libmicrohttpd.
PULL ?= 1
ifeq ($(PULL),0)
LEFT_OUT := $(patsubst %,daemon/pull/%.c,access address connections exchanges listener metrics routes) \
	$(filter-out %/no_server.c,$(wildcard daemon/viewer/*.c))
else
LOADED_PACKAGES += libmicrohttpd
MHD_SONAME := $(call soname,libmicrohttpd,libmicrohttpd.so.12)
LEFT_OUT := daemon/pull/no_listener.c daemon/viewer/no_server.c
endif

# ZSTD=0 builds without libzstd, which RHEL 7 lacks. DWARF that is so compressed is then refused.
ZSTD ?= 1
ifneq ($(ZSTD),0)
PACKAGES += libzstd
FEATURES := -DWITH_ZSTD
endif

# ISAL=0 builds without ISA-L, which deflates and inflates faster than zlib. It is used if present.
ISAL ?= $(shell $(PKG_CONFIG) --exists libisal && echo 1 || echo 0)
ifneq ($(ISAL),0)
PACKAGES += libisal
FEATURES += -DWITH_ISAL
endif

# For the scripts that copy libraries into the bundle and the image.
export LOADED_LIBRARIES = $(CURL_SONAME) $(MHD_SONAME) $(NCURSES_SONAME)

# Debian keeps libiberty's headers in a directory of their own, and RHEL does not.
DEMANGLE ?= -idirafter /usr/include/libiberty

COMPILE_FLAGS = -std=gnu11 -Wall -Wextra $(WERROR) -D_GNU_SOURCE $(FEATURES) \
	-DCURL_SONAME='"$(CURL_SONAME)"' -DMHD_SONAME='"$(MHD_SONAME)"' \
	-DNCURSES_SONAME='"$(NCURSES_SONAME)"' \
	-DPYROPROF_VERSION='"$(VERSION)"' -Idaemon -Iinclude -isystem $(BUILD)/gen $(DEMANGLE) \
	$(patsubst -I%,-isystem %,$(filter-out -D%_SOURCE -D_XOPEN_SOURCE=%, \
		$(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(LOADED_PACKAGES)))) $(CPPFLAGS)
LIBS = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty -lunistring -lresolv -ldl -lm -pthread $(LDLIBS)

SOURCES := $(filter-out $(LEFT_OUT),$(wildcard daemon/*/*.c daemon/*/*/*.c))
GENERATED := $(patsubst daemon/%.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard daemon/*/*.proto daemon/*/*/*.proto))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o) $(GENERATED:.c=.o)
SIDECAR_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard sidecar/*.c))

# What the daemon shares with the sidecar. tools/check-includes keeps the sidecar to these folders.
# Of the sandbox's jobs, the linker takes only the one that the sidecar calls.
LIBRARY_FOLDERS := base model pprof sandbox sandbox/jobs
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(LIBRARY_FOLDERS:%=daemon/%/*.c))) \
	$(filter $(BUILD)/gen/pprof/%,$(OBJECTS))
PROGRAMS := $(BUILD)/pyroprof $(BUILD)/pyroprof-sidecar

.PHONY: all check-libraries clean deps help module print-libraries print-objects
.DELETE_ON_ERROR:
.SECONDARY: $(GENERATED)

all: $(PROGRAMS) ## build build/pyroprof and its sidecar

$(BUILD)/pyroprof: $(OBJECTS)
$(BUILD)/pyroprof-sidecar: $(SIDECAR_OBJECTS) $(BUILD)/libpyroprof.a
$(BUILD)/pyroprof-sidecar: LIBS += $(shell $(PKG_CONFIG) --libs libcurl)
$(PROGRAMS):
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

$(BUILD)/libpyroprof.a: $(LIBRARY_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c dkms.conf | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/gen/%.pb-c.c: daemon/%.proto | check-libraries
	@mkdir -p $(BUILD)/gen
	protoc-c --proto_path=daemon --c_out=$(BUILD)/gen $<

# The assembler embeds the page's parts, which the compiler's dependency list does not show.
$(BUILD)/obj/daemon/report/flamegraph.o: $(wildcard daemon/report/flamegraph/*)

check-libraries:
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) $(LOADED_PACKAGES) && \
		command -v protoc-c >/dev/null && \
		printf '#include <%s>\n' unistr.h demangle.h | $(CC) $(COMPILE_FLAGS) -E - >/dev/null || \
		{ echo "A library or protoc-c is missing (on Debian or Ubuntu, run: make deps)" >&2; exit 1; }

print-libraries:
	@echo $(LIBS)

print-objects:
	@echo $(abspath $(OBJECTS))

deps: ## install the Debian packages that the build needs
	tools/install-deps build

# Before 6.13, kbuild writes beside the sources, so each kernel gets a copy of them.
KDIR ?= /lib/modules/$(shell uname -r)/build
KOUT ?= $(BUILD)/kmod/$(shell uname -r)
COMPILER = $(if $(shell grep -s ^CONFIG_CC_IS_CLANG=y '$(KDIR)/include/config/auto.conf'),LLVM=$(or $(LLVM),1))
module: ## build pyroprof.ko for the running kernel, or the one in KDIR; SIGN_KEY and SIGN_CERT sign it
	@test -d '$(KDIR)' || { echo "$(KDIR) is missing (install this kernel's headers)" >&2; exit 1; }
	mkdir -p '$(KOUT)'
	rm -f '$(KOUT)/pyroprof.ko'
	cp -pR Kbuild dkms.conf include kmod '$(KOUT)'
	$(MAKE) -j$(shell nproc) -C '$(KDIR)' M='$(abspath $(KOUT))' $(COMPILER) \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
ifdef SIGN_KEY
	@test -r '$(SIGN_CERT)' || { echo "SIGN_KEY needs SIGN_CERT, its certificate" >&2; exit 1; }
	'$(KDIR)/scripts/sign-file' sha256 '$(SIGN_KEY)' '$(SIGN_CERT)' '$(KOUT)/pyroprof.ko'
endif

clean: ## remove build/
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile packaging/*.mk tests/tests.mk | expand -t 12

-include $(OBJECTS:.o=.d) $(SIDECAR_OBJECTS:.o=.d)
include packaging/install.mk packaging/kubernetes.mk packaging/packages.mk
-include tests/tests.mk
