# Adds an expiring line to a user's authorized keys, and sweeps up our expired ones.
# Runs as SYSTEM under PowerShell 5.1 or later. The caller sets $KeyUser, $KeyLine
# and $KeyLife (seconds) above.
$ErrorActionPreference = 'Stop'

# With $Line empty it only sweeps.
$edit = {
    param([string]$Path, [string]$Owner, [string]$Line)
    $ErrorActionPreference = 'Stop'
    $folder = [IO.Path]::GetDirectoryName($Path)
    [void][IO.Directory]::CreateDirectory($folder)
    $lockPath = [IO.Path]::Combine($folder, '.ssm-proxy.lock')
    function Assert-NoLink {
        foreach ($item in $folder, $Path, $lockPath) {
            $found = Get-Item -LiteralPath $item -Force -ErrorAction SilentlyContinue
            if ($found -and ($found.Attributes -band [IO.FileAttributes]::ReparsePoint)) { throw "$item is a link" }
        }
    }

    # sshd ignores, in silence, a file that anyone else may write. The SIDs are
    # SYSTEM and Administrators, whose names are translated.
    $grants = @('*S-1-5-18:F', '*S-1-5-32-544:F')
    if ($Owner) { $grants += "*${Owner}:F" }

    $lock = $null
    for ($tries = 0; -not $lock; $tries++) {
        Assert-NoLink
        try { $lock = [IO.File]::Open($lockPath, 'OpenOrCreate', 'ReadWrite', 'None') }
        catch [IO.IOException] { if ($tries -ge 400) { throw }; Start-Sleep -Milliseconds 100 }
    }
    $draft = [IO.Path]::Combine($folder, '.ssm-proxy.' + [Guid]::NewGuid())
    try {
        # Again, since the user can hold the lock for as long as it takes to make one.
        Assert-NoLink

        # Latin-1 carries any byte through unchanged. A file that sshd ignores is refused, since
        # repairing it would bring its other keys to life.
        $latin1 = [Text.Encoding]::GetEncoding(28591)
        $exists = [IO.File]::Exists($Path)
        $text = ''
        if ($exists) { $text = $latin1.GetString([IO.File]::ReadAllBytes($Path)) }
        if ($exists -and $Line) {
            $review = 'Remove the keys that should not work, then'
            if ($text -cmatch '^(\xFF\xFE|\xFE\xFF)') {
                throw "$Path is UTF-16, which sshd cannot read. $review save it as UTF-8 with no byte-order mark"
            }
            $sddl = (Get-Acl -LiteralPath $Path).Sddl
            $holders = [regex]::Matches($sddl, '^O:(.+?)(?=[GD]:)|\(A;(?:[^;]*;){4}([^)]+)\)') |
                ForEach-Object { $_.Groups[1].Value + $_.Groups[2].Value }
            if ($sddl -match 'NO_ACCESS_CONTROL' -or ($holders | Where-Object { $_ -notin 'SY', 'BA', $Owner })) {
                throw ("$Path has an owner or permissions for which sshd may ignore it. $review run icacls on it " +
                    "with /setowner *S-1-5-32-544, with /reset, and with /inheritance:r /grant:r $grants")
            }
        }
        $now = [DateTimeOffset]::UtcNow.ToUnixTimeSeconds()
        $text = @($text -split '(?<=\n)' | Where-Object {
            -not ($_ -cmatch ' ssm-proxy-expires=(\d{1,18})\r?\n?$' -and [long]$Matches[1] -le $now)
        }) -join ''
        if ($Line) {
            if ($text -and $text[-1] -ne [char]10) { $text += "`r`n" }
            $text += "$Line`r`n"
        }

        [IO.File]::WriteAllBytes($draft, $latin1.GetBytes($text))
        $null = icacls $draft /inheritance:r /grant:r @grants
        if ($LASTEXITCODE -ne 0) { throw "icacls failed on $draft" }
        if ($exists) {
            [IO.File]::Replace($draft, $Path, [NullString]::Value) # keeps the old file's ACL
        } else {
            [IO.File]::Move($draft, $Path)
        }
    } finally {
        [IO.File]::Delete($draft)
        $lock.Dispose()
    }
}

function Get-AccountSid([string]$Name) {
    try { (New-Object Security.Principal.NTAccount $Name).Translate([Security.Principal.SecurityIdentifier]).Value }
    catch { throw "there is no user $Name" }
}

function Get-SshdVersion {
    $ErrorActionPreference = 'Continue' # the version goes to stderr
    $said = foreach ($program in 'sshd', 'ssh') {
        if (Get-Command $program -ErrorAction SilentlyContinue) { & $program -V 2>&1 | Out-String }
    }
    if ("$said" -match 'OpenSSH_\D*(\d+)\.(\d+)') { 100 * [int]$Matches[1] + [int]$Matches[2] } else { 0 }
}

try {
    $owner = ''
    $path = [IO.Path]::Combine($env:ProgramData, 'ssh', 'administrators_authorized_keys')
    if ($KeyUser -ne 'Administrator') {
        $sid = Get-AccountSid $KeyUser
        if (-not (Get-LocalGroupMember -SID 'S-1-5-32-544' | Where-Object { "$($_.SID)" -eq $sid })) {
            $userProfile = Get-CimInstance Win32_UserProfile | Where-Object { $_.SID -eq $sid }
            if (-not $userProfile) { throw "$KeyUser has no profile yet, and must log on once" }
            $owner = $sid
            $path = [IO.Path]::Combine($userProfile.LocalPath, '.ssh', 'authorized_keys')
        }
    }

    $version = Get-SshdVersion
    $expires = [DateTimeOffset]::UtcNow.AddSeconds($KeyLife)
    $invariant = [Globalization.CultureInfo]::InvariantCulture
    $option = ''
    if ($version -ge 901) { $option = 'expiry-time="' + $expires.ToString('yyyyMMddHHmmss', $invariant) + 'Z" ' }
    elseif ($version -ge 707) { $option = 'expiry-time="' + $expires.ToLocalTime().ToString('yyyyMMddHHmmss', $invariant) + '" ' }
    & $edit $path $owner "$option$KeyLine ssm-proxy-expires=$($expires.ToUnixTimeSeconds())"

    # Without expiry-time the line must be removed. With a local time it should be:
    # those versions can be an hour out in summer.
    if ($version -lt 901) {
        $env:SSM_PROXY_KEY_PATH, $env:SSM_PROXY_KEY_OWNER = $path, $owner
        $sweep = "Start-Sleep $($KeyLife + 1); & {$edit} `$env:SSM_PROXY_KEY_PATH `$env:SSM_PROXY_KEY_OWNER ''"
        $encoded = [Convert]::ToBase64String([Text.Encoding]::Unicode.GetBytes($sweep))
        Start-Process (Get-Process -Id $PID).Path -ArgumentList '-NoProfile', '-NonInteractive', '-EncodedCommand', $encoded
    }
} catch {
    [Console]::Error.WriteLine($_.Exception.Message)
    exit 1
}
