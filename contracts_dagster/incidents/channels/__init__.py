"""One file for each kind of channel. Each imports its client only when it sends."""
