#!/bin/sh
# The tool call arrives as JSON on standard input. Exit status 2 stops it and tells the model why.
# The pattern matches --force, --force-with-lease, --mirror, -f among other short options, and +REF.
grep -Eq 'git +([^;&|]* )?push +([^;&|]* )?["'"'"'\\]*(--force|--mirror|-[a-z]*f[a-z]*([^a-z]|$)|\+[^ ])'
case $? in
0) echo "Forced pushes are not allowed. Push a new commit instead." >&2 ;;
1) exit 0 ;;
*) echo "The command could not be checked for a forced push." >&2 ;;
esac
exit 2
