"""The part of the recorder that knows no library: traces, sites, steps, generators and processes."""
