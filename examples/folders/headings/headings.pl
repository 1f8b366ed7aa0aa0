# Reads a JSON object on standard input, and prints one.
use strict;
use warnings;
use JSON::PP;

my $input = decode_json(<STDIN>);
my @headings = $input->{text} =~ /^#{1,$input->{depth}} +(.*\S)/mg;

if (!@headings) {
    print encode_json({error => {code => "NO_HEADINGS", message => "The text has no headings."}});
    exit 1;
}
print STDERR "found " . @headings . " headings\n";
print encode_json({headings => \@headings});
