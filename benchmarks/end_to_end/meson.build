# Built only on request, by scripts/bench-end-to-end.
executable('traces', 'traces.cpp', dependencies: trace_dep, build_by_default: false)
