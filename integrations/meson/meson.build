project('training')

samebits = find_program('samebits')
gate = ['gate', '--lock', meson.project_source_root() / 'samebits.lock', meson.project_source_root() / 'scenarios']

# Alone, because a race shows only while it has the processors. samebits limits the time of each run itself.
test('samebits', samebits, args: gate, is_parallel: false, timeout: 0)
run_target('samebits-update', command: [samebits, gate, '--update'])
