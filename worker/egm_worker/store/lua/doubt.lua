-- Some script may have stopped halfway, so a check is due.
call('HINCRBY', STORE, 'doubts', 1)
