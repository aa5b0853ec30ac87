# SPDX-License-Identifier: Apache-2.0
# Packages, written to build/packages/. Their programs run where their libraries came from, so
# make them on the distribution that they are for.

OUT := $(abspath $(BUILD))/packages
STAGE := $(abspath $(BUILD))/stage
TARBALL := $(OUT)/pyroprof-$(VERSION).tar.gz
export MAINTAINER ?= pyroprof maintainers <pyroprof@example.org>
SHIPPED := .ci .clang-format .clang-tidy CHANGELOG.md CONTRIBUTING.md Kbuild LICENSES Makefile \
	README.md daemon dkms.conf docs include kmod labels packaging pyproject.toml sidecar tests tools

# On Debian, this gets the tools. There, rpm's own database is empty.
ON_DEBIAN := $(wildcard /etc/debian_version)
NEEDS = $(if $(ON_DEBIAN),tools/install-deps $1)
RPMBUILD = rpmbuild --quiet $(if $(ON_DEBIAN),--nodeps) --define '_topdir $(STAGE)/$@' \
	--define '_rpmdir $(OUT)' --define '_srcrpmdir $(OUT)' \
	--define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm'
FILL_IN = VERSION=$(VERSION) '$(CURDIR)/packaging/fill-in'
RPM_DATE = DATE="$$(LC_ALL=C date '+%a %b %d %Y')"
KERNEL_RELEASE = $$(PATH=$$PATH:/usr/sbin:/sbin modinfo -F vermagic '$(KOUT)/pyroprof.ko' | cut -d' ' -f1)

.PHONY: bundle deb dist module-deb module-rpm rpm

dist: ## write the source tarball
	mkdir -p '$(OUT)'
	tar -czf '$(TARBALL)' --owner=0 --group=0 --exclude=__pycache__ \
		--transform='s|^|pyroprof-$(VERSION)/|S' $(SHIPPED)

deb: dist ## write pyroprof and pyroprof-dkms as debs, and their source
	$(call NEEDS,build deb)
	rm -rf '$(STAGE)/$@' && mkdir -p '$(STAGE)/$@' && tar -C '$(STAGE)/$@' -xf '$(TARBALL)'
	cd '$(STAGE)/$@/pyroprof-$(VERSION)' && cp -R packaging/deb/debian . && \
		DATE="$$(date -R)" $(FILL_IN) debian/control debian/changelog debian/*.prerm && \
		env -u MAKEFLAGS dpkg-buildpackage -us -uc
	cd '$(STAGE)/$@' && mv *.deb *.dsc *.tar.* *.changes *.buildinfo '$(OUT)'

rpm: dist ## likewise as rpms
	$(call NEEDS,build rpm)
	rm -rf '$(STAGE)/$@' && mkdir -p '$(STAGE)/$@/SOURCES' && cp '$(TARBALL)' '$(STAGE)/$@/SOURCES'
	cp packaging/rpm/pyroprof.spec '$(STAGE)/$@' && $(RPM_DATE) $(FILL_IN) '$(STAGE)/$@/pyroprof.spec'
	env -u MAKEFLAGS $(RPMBUILD) -ba '$(STAGE)/$@/pyroprof.spec'

module-deb: module ## package the module for the kernel in KDIR, for hosts with no compiler
	mkdir -p '$(OUT)'
	packaging/deb/prebuilt '$(KOUT)/pyroprof.ko' $(KERNEL_RELEASE) $(VERSION) "$$MAINTAINER" '$(OUT)'

module-rpm: module ## likewise as an rpm
	$(call NEEDS,rpm)
	rm -rf '$(STAGE)/$@' && mkdir -p '$(STAGE)/$@/SOURCES' '$(OUT)'
	cp '$(KOUT)/pyroprof.ko' $(addprefix packaging/module/,activate install-unit pyroprof-load.service) \
		'$(STAGE)/$@/SOURCES'
	cp packaging/rpm/prebuilt.spec '$(STAGE)/$@'
	KERNEL=$(KERNEL_RELEASE) $(RPM_DATE) $(FILL_IN) '$(STAGE)/$@/prebuilt.spec'
	$(RPMBUILD) -bb '$(STAGE)/$@/prebuilt.spec'

# DT_RPATH, unlike DT_RUNPATH, also serves the libraries' own libraries.
bundle: module ## write a tarball that installs with no compiler, network or package manager
	rm -rf '$(STAGE)/$@' $(PROGRAMS) && mkdir -p '$(OUT)'
	$(MAKE) install PREFIX=/opt/pyroprof DESTDIR='$(STAGE)/$@' \
		LDFLAGS='$(LDFLAGS) -Wl,--disable-new-dtags,-rpath,\$$$$ORIGIN/../lib/bundled'
	rm $(PROGRAMS)
	packaging/bundle/pack '$(STAGE)/$@/opt/pyroprof' '$(KOUT)/pyroprof.ko' $(KERNEL_RELEASE) \
		"$(OUT)/pyroprof-$(VERSION)-offline-$(KERNEL_RELEASE).tar.gz"
