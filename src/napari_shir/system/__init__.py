"""What differs between Windows and other systems, behind functions that work on all of them.

`permissions` tells a denied file from a damaged one, `path_length` knows Windows' limit on paths,
`busy_files` waits for a file that another program holds, and `processes` starts and cancels
child processes. `quick_imports` is the same everywhere: it shortens a program's start.
"""
