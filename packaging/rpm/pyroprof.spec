# SPDX-License-Identifier: Apache-2.0
# The scripts use no distribution's macros, so that one file serves RHEL 7 to 9 and their kin.
# Nothing under lib/ depends on the architecture, so none of it belongs in lib64/.

Name:           pyroprof
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Continuous profiler that needs no eBPF
License:        Apache-2.0
Group:          Applications/System
Packager:       @MAINTAINER@
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  gcc make help2man pkgconfig binutils-devel elfutils-devel jansson-devel
BuildRequires:  libcurl-devel libmicrohttpd-devel libnl3-devel libunistring-devel libyaml-devel
BuildRequires:  ncurses-devel pcre2-devel protobuf-c-compiler protobuf-c-devel xz-devel zlib-devel
# pyroprof loads these on first use, so rpm does not see the need.
Requires:       libmicrohttpd ncurses-libs
# RHEL 7 has no libzstd.
%if 0%{?rhel} == 7
%global zstd 0
%else
%global zstd 1
BuildRequires:  libzstd-devel
%endif

%description
pyroprof samples kernel and user stacks, names them, labels them by service,
container and pod, and ships them to Pyroscope, to an OpenTelemetry Collector
or to files. Without its kernel module it falls back to perf events.

%package dkms
Summary:        Kernel module source for the pyroprof profiler
License:        GPL-2.0-only
Group:          System Environment/Kernel
BuildArch:      noarch
Requires:       dkms

%description dkms
The module samples kernel and user stacks for the pyroprof daemon. DKMS builds
it for each kernel that has its kernel-devel package installed.

%prep
%setup -q

%build
make %{?_smp_mflags} ZSTD=%{zstd} CFLAGS='%{optflags} -fPIE' LDFLAGS='%{?build_ldflags} -pie' all man

%install
make install install-dkms-hooks ZSTD=%{zstd} DESTDIR=%{buildroot} PREFIX=/usr
install -Dm 644 packaging/pyroprof.yaml %{buildroot}/etc/pyroprof/pyroprof.yaml

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" -gt 1 ] || { systemctl enable pyroprof && systemctl start pyroprof; } || :
elif [ "$1" = 1 ]; then
    systemctl enable pyroprof 2>/dev/null || :
fi

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload disable pyroprof 2>/dev/null || :
    [ ! -d /run/systemd/system ] || systemctl stop pyroprof || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart pyroprof || :
fi

%preun dkms
[ ! -d /run/systemd/system ] || systemctl stop pyroprof-build 2>/dev/null || :
[ "$1" != 0 ] || %{_exec_prefix}/lib/pyroprof-dkms/activate --unload
[ ! -d /var/lib/dkms/pyroprof/%{version} ] || dkms remove pyroprof/%{version} --all || :

%posttrans dkms
%{_exec_prefix}/lib/pyroprof-dkms/build

# A kernel is known by its files, whatever its package is called. RHEL 7's rpm has no file triggers.
%if 0%{?rhel} == 0 || 0%{?rhel} > 7
%transfiletriggerin dkms -- /lib/modules/ /usr/lib/modules/ /usr/src/kernels/
cat >/dev/null
%{_exec_prefix}/lib/pyroprof-dkms/build
%else
%triggerin dkms -- kernel-devel, kernel-rt-devel, kernel-64k-devel, kernel-uek-devel, kernel-ml-devel, kernel-lt-devel
%{_exec_prefix}/lib/pyroprof-dkms/build

%triggerin dkms -- kernel, kernel-core, kernel-rt, kernel-rt-core, kernel-64k-core, kernel-uek, kernel-ml, kernel-lt
%{_exec_prefix}/lib/pyroprof-dkms/build
%endif

%files
%license LICENSES/Apache-2.0.txt
%dir /etc/pyroprof
%config(noreplace) /etc/pyroprof/pyroprof.yaml
/usr/bin/pyroprof
/usr/bin/pyroprof-sidecar
%{_exec_prefix}/lib/systemd/system/pyroprof.service
/usr/share/bash-completion/completions/pyroprof
/usr/share/zsh/site-functions/_pyroprof
%doc /usr/share/doc/pyroprof
/usr/share/man/man1/pyroprof*

%files dkms
%license LICENSES/GPL-2.0-only.txt LICENSES/Linux-syscall-note.txt
%{_exec_prefix}/lib/systemd/system/pyroprof-*.service
%{_exec_prefix}/lib/systemd/system/multi-user.target.wants/pyroprof-*.service
%{_exec_prefix}/lib/pyroprof-dkms
/usr/src/pyroprof-%{version}

%changelog
* @DATE@ @MAINTAINER@ - @VERSION@-1
- Release @VERSION@
