# Stand-ins for what PowerShell has only on Windows. It loads them all at the first call of icacls.

function icacls { $global:LASTEXITCODE = 0 }

# On Windows the new process has a console of its own. On Linux it would hold the command's output open.
function Start-Process($Path, $ArgumentList) {
    sh -c '"$@" </dev/null >/dev/null 2>&1 &' sh $Path @ArgumentList
}

function Get-Acl { [pscustomobject]@{Sddl = 'O:BAG:SYD:PAI(A;;FA;;;SY)(A;;FA;;;BA)'} }
