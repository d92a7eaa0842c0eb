# Any error ends the script with status 1, which `onFailure` turns into a blocked call.
$ErrorActionPreference = 'Stop'
[string]$command = ([Console]::In.ReadToEnd() | ConvertFrom-Json).tool_input.command
if ($command -cmatch 'git +([^;&|]* )?push +([^;&|]* )?["'']*(--force|--mirror|-[a-z]*f[a-z]*([^a-z]|$)|\+[^ ])') {
    [Console]::Error.WriteLine('Forced pushes are not allowed. Push a new commit instead.')
    exit 2
}
