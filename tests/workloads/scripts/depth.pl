# SPDX-License-Identifier: Apache-2.0
# depth.pl recursion|layers: as depth.php.
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

sub handle_request_0 {
    for (1 .. 3) {
        my $start = clock_gettime(CLOCK_THREAD_CPUTIME_ID);
        for (1 .. 1000000) {}
        print 'took ', 1e3 * (clock_gettime(CLOCK_THREAD_CPUTIME_ID) - $start), "\n";
    }
}

sub descend { $_[0] ? descend($_[0] - 1) : handle_request_0() }

eval "#line 1 /usr/share/perl5/Shop/Layer$_.pm\nsub handle_request_$_ { handle_request_@{[$_ - 1]}() }"
    for 1 .. 28;
sleep 2;
$ARGV[0] eq 'layers' ? handle_request_28() : descend(27);
