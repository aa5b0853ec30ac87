# SPDX-License-Identifier: Apache-2.0
# Installation. The packages are made with these targets too.

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
MODULE_SOURCES := Kbuild dkms.conf $(shell find include kmod -type f ! -name '*.o' ! -name '.*')
LABEL_SOURCES := $(wildcard labels/c/*.h labels/*/*.toml labels/python/*.py labels/rust/src/*.rs)
MANUAL := README.md CHANGELOG.md CONTRIBUTING.md $(wildcard docs/*.png docs/*/*)
# Earlier releases loaded the module with this.
OLD_LOADER := lib/modules-load.d/pyroprof.conf

SUBCOMMANDS := daemon doctor record report status symbolize top upload view
MAN_PAGES := $(patsubst %,$(BUILD)/man/%.1,pyroprof pyroprof-sidecar $(SUBCOMMANDS:%=pyroprof-%))
HELP2MAN = help2man --no-info --version-string=$(VERSION) --source='pyroprof $(VERSION)' \
	--include=packaging/man.inc

.PHONY: install install-dkms-hooks install-module-source man uninstall

man: $(MAN_PAGES)

$(BUILD)/man/pyroprof.1: $(BUILD)/pyroprof packaging/man.inc
	@mkdir -p $(@D)
	$(HELP2MAN) --name='continuous profiler that needs no eBPF' -o $@ $<

$(BUILD)/man/pyroprof-sidecar.1: $(BUILD)/pyroprof-sidecar packaging/man.inc
	@mkdir -p $(@D)
	$(HELP2MAN) --name="watch pods and scrape Go services for pyroprof" -o $@ $<

$(BUILD)/man/pyroprof-%.1: $(BUILD)/man/pyroprof.1
	$(HELP2MAN) --name="$$($(BUILD)/pyroprof --help | sed -n 's/^  $*  *//p')" \
		--help-option='$* --help' -o $@ $(BUILD)/pyroprof
	sed -i -e '/^\.TH/s/PYROPROF/&-\U$*/' -e 's/^pyroprof \\- /pyroprof-$* \\- /' $@

TO = $(DESTDIR)$(PREFIX)

install: all man install-module-source ## install under PREFIX (/usr/local), inside DESTDIR
	install -d '$(TO)/bin' '$(TO)/share/man/man1' '$(TO)/share/doc/pyroprof' '$(DESTDIR)$(UNITDIR)'
	install $(PROGRAMS) '$(TO)/bin'
	install -m 644 $(MAN_PAGES) '$(TO)/share/man/man1'
	install -m 644 packaging/pyroprof.yaml packaging/helm/pyroprof/monitoring/* '$(TO)/share/doc/pyroprof'
	for file in $(MANUAL) $(LABEL_SOURCES); do \
		install -Dm 644 $$file '$(TO)/share/doc/pyroprof'/$$file || exit; done
	install -Dm 644 packaging/completion/pyroprof.bash '$(TO)/share/bash-completion/completions/pyroprof'
	install -Dm 644 packaging/completion/_pyroprof '$(DESTDIR)$(ZSHDIR)/_pyroprof'
	rm -f '$(TO)/$(OLD_LOADER)'
	packaging/module/install-unit packaging/module/pyroprof-load.service '$(DESTDIR)$(UNITDIR)'
	sed 's|/usr/bin/|$(PREFIX)/bin/|' packaging/pyroprof.service >$(BUILD)/pyroprof.service
	install -m 644 $(BUILD)/pyroprof.service '$(DESTDIR)$(UNITDIR)'

install-module-source:
	for file in $(MODULE_SOURCES); do \
		install -Dm $$(test -x $$file && echo 755 || echo 644) $$file \
			'$(TO)/src/pyroprof-$(VERSION)'/$$file || exit; done

install-dkms-hooks:
	install -D packaging/module/activate '$(DESTDIR)/usr/lib/pyroprof-dkms/activate'
	install packaging/module/build '$(DESTDIR)/usr/lib/pyroprof-dkms'
	VERSION=$(VERSION) packaging/fill-in '$(DESTDIR)/usr/lib/pyroprof-dkms/build'
	packaging/module/install-unit packaging/module/pyroprof-build.service '$(DESTDIR)$(UNITDIR)'

uninstall: ## remove what install made
	cd '$(TO)' && rm -rf $(PROGRAMS:$(BUILD)/%=bin/%) $(MAN_PAGES:$(BUILD)/man/%=share/man/man1/%) \
		share/doc/pyroprof share/bash-completion/completions/pyroprof \
		$(OLD_LOADER) src/pyroprof-$(VERSION)
	rm -f '$(DESTDIR)$(ZSHDIR)/_pyroprof'
	cd '$(DESTDIR)$(UNITDIR)' && rm -f pyroprof.service pyroprof-load.service \
		multi-user.target.wants/pyroprof-load.service
