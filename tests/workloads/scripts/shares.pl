# SPDX-License-Identifier: Apache-2.0
# shares.pl SECONDS: as shares.php.
use strict;
use utf8;
use Config;
use if $Config{useithreads}, 'threads';
use Digest::MD5;
use List::Util;
use Time::HiRes;

my $SHORT = $ARGV[0] / 16;

sub clock { Time::HiRes::clock_gettime(Time::HiRes::CLOCK_THREAD_CPUTIME_ID()) }

sub count_to {
    my $sum = 0;
    $sum = ($sum + $_) % 1009 for 1 .. $_[0]; # counts
    return $sum;
}

sub spin {
    my $end = clock() + $_[0];
    count_to(3000) while clock() < $end; # spins
}

package Shop::Cart {
    sub sixty {
        main::spin(0.06); # sixty
    }

    sub thirty {
        eval {
            main::spin(0.03); # thirty
        };
    }
}

sub ten {
    spin(0.01); # ten
}

sub descend { $_[0] > 1 ? descend($_[0] - 1) : spin($SHORT) }

sub digest {
    my $end = clock() + $SHORT;
    Digest::MD5::md5('x' x 100000) while clock() < $end;
}

sub call_back {
    List::Util::first { spin($SHORT) } 1;
}

sub compare { spin($SHORT) }

sub arrange { my @sorted = sort { compare() } 1, 2 }

sub café { spin($SHORT) }

sub 价格 { café() }

sub Tidy::DESTROY { spin($SHORT) }

sub drop { my $object = bless [], 'Tidy'; undef $object; return }

sub in_thread { spin($SHORT) }

sub spin_even { spin(0.002) }

sub spin_odd { spin(0.002) }

sub make_and_free {
    my $end = clock() + 3 * $SHORT;
    for (my $number = 10000; clock() < $end; $number++) {
        my $kind = $number % 2 ? 'odd' : 'even';
        eval "#line 1 /a/path/that/is/the/same/each/time/$number\nsub { spin_$kind() }->()";
    }
}

$| = 1;
print "ready\n";
<STDIN>;
my @spent = (0, 0, 0);
while (List::Util::sum(@spent) < $ARGV[0]) {
    my @times = clock();
    Shop::Cart->sixty;
    push @times, clock();
    Shop::Cart::thirty();
    push @times, clock();
    ten();
    push @times, clock();
    $spent[$_] += $times[$_ + 1] - $times[$_] for 0 .. 2;
}
descend(300);
digest();
call_back();
arrange();
价格();
drop();
make_and_free();
if ($Config{useithreads}) {
    my $thread = threads->create(\&in_thread);
    spin($SHORT);
    $thread->join;
}
print "@spent\n";
