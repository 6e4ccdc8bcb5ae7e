package awsconfig

// setup is a user's AWS files and environment, with the placeholders of a world, and
// {role} for a role_arn line.
type setup struct {
	name                string
	config, credentials string
	env                 []string // NAME=value, or NAME to unset it
	profile             string   // as given to --profile
	// want is the identity, or "" for a refusal.
	want string
	// lenient marks what the AWS CLI refuses, and we take.
	lenient bool
	// refusal is what our error must name. With a want, the AWS CLI works and we do not.
	refusal string
}

const (
	annAndBob = "[ann]\n{ann}\n[bob]\n{bob}\n"
	fromAnn   = "{role}\nsource_profile = ann\n"
	ssoUser   = "AWSReservedSSO_Dev/sandbox@example.com"
	tempUser  = "sandbox/issued"
)

var (
	bobsKeys = []string{"AWS_ACCESS_KEY_ID={bob.id}", "AWS_SECRET_ACCESS_KEY={bob.secret}"}
	webToken = []string{"AWS_WEB_IDENTITY_TOKEN_FILE={home}/my token", "AWS_ROLE_ARN={arn}"}
	inTask   = []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI={container}",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN=open sesame"}
)

func with(settings []string, more ...string) []string { return append(more, settings...) }

var syntaxSetups = []setup{
	{name: "plain", credentials: "[default]\n{ann}", want: "ann"},
	{name: "a quoted profile", config: "[profile 'Dev Team']\n" + fromAnn, credentials: annAndBob + "[Dev Team]\n{bob}",
		profile: "Dev Team", want: "role by ann"},
	{name: "double quotes", config: `[profile "Ann's"]` + "\n{ann}", profile: "Ann's", want: "ann"},
	{name: "an apostrophe as aws configure writes it", config: `[profile 'Ann'"'"'s team']` + "\n{ann}",
		profile: "Ann's team", want: "ann"},
	{name: "an escaped space", config: "[profile Dev\\ Team]\n{ann}", profile: "Dev Team", want: "ann"},
	{name: "an unquoted space beside credentials", config: "[profile Dev Team]\n" + fromAnn,
		credentials: annAndBob + "[Dev Team]\n{bob}", profile: "Dev Team", want: "bob"},
	{name: "a quoted source profile",
		config: "[default]\n{role}\nsource_profile = Team #1\n[profile 'Team #1']\n{ann}\n" +
			"[profile Team]\n{bob}", want: "role by ann"},
	{name: "a quoted SSO session",
		config: "[default]\nsso_session = Acme Corp\n{sso}\n[sso-session 'Acme Corp']\n{portal}",
		want:   ssoUser},
	{name: "punctuation in a name", config: "[profile a;b#c/é[1]]\n{ann}", profile: "a;b#c/é[1]", want: "ann"},
	{name: "spaces in the header", config: "[profile \t dev ]\n{ann}", profile: "dev", want: "ann"},
	{name: "text after the header", config: "[profile dev] the new account\n{ann}", profile: "dev", want: "ann"},
	{name: "comments", credentials: "# old\n;[default]\n[default] # mine\n  # {bob.id}\n{ann}\n; end", want: "ann"},
	{name: "CRLF, colons and capitals",
		credentials: "[default]\r\nAWS_ACCESS_KEY_ID:{ann.id}\r\nAws_Secret_Access_Key\t=\t{ann.secret} \r\n",
		want:        "ann"},
	{name: "old Mac line ends",
		credentials: "[default]\raws_access_key_id={ann.id}\raws_secret_access_key={ann.secret}",
		want:        "ann"},
	{name: "all indented", config: "  [default]\n    {role}\n    source_profile = ann", credentials: annAndBob,
		want: "role by ann"},
	{name: "nested settings", config: "[default]\ns3 =\n  role_arn = x\n  max_queue_size = 9\n{ann}", want: "ann"},
	{name: "a role inside a spare value", config: "[default]\n{ann}\nnote = was\n  {role}", want: "ann"},
	{name: "DEFAULT", config: "[DEFAULT]\nsource_profile = ann\n[default]\n{role}", credentials: annAndBob,
		want: "role by ann"},
	{name: "default, then profile default", config: "[default]\n{bob}\n[profile default]\n{ann}", want: "ann"},
	{name: "profile default, then default", config: "[profile default]\n{bob}\n[default]\n{ann}", want: "ann"},
	{name: "no prefix in config", config: "[bob]\n" + fromAnn, credentials: annAndBob, profile: "bob", want: "bob"},
	{name: "a prefix in credentials", credentials: "[profile x]\n{ann}", profile: "profile x", want: "ann"},

	{name: "a byte-order mark", config: "\ufeff[default]\n" + fromAnn, credentials: annAndBob + "[default]\n{bob}",
		want: "role by ann", lenient: true},
	{name: "a repeated section", credentials: "[default]\n{bob}\n[default]\n{ann}", want: "ann", lenient: true},
	{name: "quotes and comments around values", config: "[default]\n{role} # prod\nsource_profile = \"ann\" ; me",
		credentials: annAndBob, want: "role by ann", lenient: true},
	{name: "an unquoted space", config: "[profile Dev Team]\n{ann}", profile: "Dev Team",
		refusal: "config, line 1: [profile Dev Team] does not define"},
	{name: "spaces around default", credentials: "# keys\n[ default ]\n{ann}", refusal: "credentials, line 2"},
	{name: "one key indented", config: "[default]\n{role}\n  source_profile = ann", credentials: annAndBob,
		refusal: "config, line 3: an indented line"},
	{name: "a key indented in another profile", config: "[default]\n{ann}\n[profile b]\nregion = x\n  output = json",
		want: "ann"},
}

var precedenceSetups = []setup{
	{name: "credentials over config", config: "[default]\n{bob}", credentials: "[default]\n{ann}", want: "ann"},
	{name: "a stale token in the other file", config: "[default]\n{temp}\naws_session_token = {temp.token}",
		credentials: "[default]\n{ann}", want: "ann"},
	{name: "aws_security_token", credentials: "[default]\n{temp}\naws_security_token = {temp.token}", want: tempUser},
	{name: "an empty token", credentials: "[default]\n{ann}\naws_session_token =", want: "ann"},
	{name: "a spare secret", config: "[default]\ncredential_process = {home}/pick\naws_secret_access_key = x",
		want: "ann"},
	{name: "a helper over keys in config", config: "[default]\n{bob}\ncredential_process = {home}/pick", want: "ann"},
	{name: "keys in credentials over a helper", config: "[default]\ncredential_process = {home}/pick",
		credentials: "[default]\n{bob}", want: "bob"},
	{name: "SSO over stale keys", config: "[default]\n{portal}\n{sso}", credentials: "[default]\n{bob}", want: ssoUser},
	{name: "a helper beside a portal", config: "[default]\n{portal}\ncredential_process = {home}/pick", want: "ann"},
	{name: "a spare sso_session", config: "[default]\nsso_session = corp\ncredential_process = {home}/pick\n" +
		"[sso-session corp]\n{portal}", want: "ann"},
	{name: "a role over a helper", config: "[default]\n" + fromAnn + "credential_process = {home}/pick x",
		credentials: annAndBob, want: "role by ann"},
	{name: "a spare source_profile", config: "[default]\nsource_profile = bob\n{ann}", credentials: annAndBob,
		want: "ann"},
	{name: "a role in credentials", credentials: annAndBob + "[default]\n" + fromAnn +
		"role_session_name = me\nexternal_id = a:b\nduration_seconds = 900", want: "role/me by ann with a:b"},
	{name: "its own source", config: "[default]\n{role}\nsource_profile = default", credentials: "[default]\n{ann}",
		want: "role by ann"},
	{name: "a source with keys and a role",
		config:      "[default]\n" + fromAnn + "[profile ann]\n{role}-hop\nsource_profile = bob",
		credentials: annAndBob, want: "role by ann"},
	{name: "a chain",
		config:      "[default]\n{role}\nsource_profile = hop\n[profile hop]\n{role}-hop\nsource_profile = bob",
		credentials: annAndBob, want: "role by bob by role-hop"},
	{name: "a role from SSO",
		config: "[default]\n{role}\nsource_profile = s\n[profile s]\nsso_session = corp\n{sso}\n" +
			"[sso-session corp]\n{portal}", want: "role by " + ssoUser},
	{name: "a role from a helper", config: "[default]\n{role}\nsource_profile = h\n[profile h]\n" +
		"credential_process = {home}/pick", want: "role by ann"},
	{name: "a role from the environment", config: "[profile r]\n{role}\ncredential_source = Environment", env: bobsKeys,
		profile: "r", want: "role by bob"},
	{name: "values that the SDK refuses", config: "[default]\n{ann}\ndefaults_mode = legacy\n" +
		"disable_request_compression = False\nduration_seconds = soon\nuse_fips_endpoint = False", want: "ann"},
	{name: "exported keys over AWS_PROFILE", credentials: annAndBob, env: with(bobsKeys, "AWS_PROFILE=ann"),
		want: "bob"},
	{name: "--profile over exported keys", credentials: annAndBob, env: bobsKeys, profile: "ann", want: "ann"},
	{name: "both profile variables", credentials: annAndBob,
		env:  []string{"AWS_PROFILE=ann", "AWS_DEFAULT_PROFILE=bob"},
		want: "ann"},
	{name: "old names of variables", credentials: "[default]\n{ann}",
		env: []string{"AWS_ACCESS_KEY={bob.id}", "AWS_SECRET_KEY={bob.secret}"}, want: "ann"},
	{name: "AWS_SECURITY_TOKEN", want: tempUser, env: []string{
		"AWS_ACCESS_KEY_ID={temp.id}", "AWS_SECRET_ACCESS_KEY={temp.secret}", "AWS_SECURITY_TOKEN={temp.token}"}},
	{name: "a web token over keys", credentials: "[default]\n{ann}", env: webToken, want: "role by a token"},
	{name: "a role over a web token", config: "[default]\n" + fromAnn, credentials: annAndBob, env: webToken,
		want: "role by ann"},
	{name: "a web token in a profile", config: "[default]\n" + fromAnn + "web_identity_token_file = {home}/my token",
		credentials: annAndBob, want: "role by a token"},
	{name: "a container", env: inTask, want: tempUser},
	{name: "a role from a container", config: "[default]\n{role}\ncredential_source = EcsContainer", env: inTask,
		want: "role by " + tempUser},
	{name: "boto's file", config: "[Credentials]\n{ann}", env: with(inTask, "BOTO_CONFIG={dir}/config"), want: "ann"},
	{name: "a tilde and a variable in paths", config: "[default]\n" + fromAnn, credentials: annAndBob,
		want: "role by ann",
		env:  []string{"AWS_CONFIG_FILE=~/{folder}/config", "AWS_SHARED_CREDENTIALS_FILE=${HOME}/{folder}/credentials"}},

	{name: "no such profile", credentials: "[default]\n{ann}", env: []string{"AWS_DEFAULT_PROFILE=gone"}},
	{name: "half of the exported keys", credentials: "[default]\n{ann}", env: bobsKeys[:1]},
	{name: "half of a profile's keys", config: "[default]\n{ann}",
		credentials: "[default]\naws_access_key_id = {bob.id}"},
	{name: "a loop", config: "[default]\n{role}\nsource_profile = b\n[profile b]\n{role}\nsource_profile = default"},
	{name: "a source without credentials", config: "[default]\n" + fromAnn + "[profile ann]\noutput = json",
		env: inTask},
}

func running(command string) string { return "[default]\ncredential_process = " + command }

var helperSetups = []setup{
	{name: "every word quoted", config: running(`"{home}/pick" "Vault" "Work Key"`),
		env:  []string{"WANT=Vault|Work Key"},
		want: "ann"},
	{name: "a path with spaces", config: running(`'{home}/Tools (x86)/get' ''  x`), env: []string{"WANT=|x"},
		want: "ann"},
	{name: "a shell's characters", config: running("{home}/pick pa$$word a&b (c) * `d` $HOME"),
		env: []string{"WANT=pa$$word|a&b|(c)|*|`d`|$HOME"}, want: "ann"},
	{name: "comment signs", config: running(`{home}/pick "Team #1" ; #2`), env: []string{"WANT=Team #1|;|#2"},
		want: "ann"},
	{name: "backslashes", config: running(`{home}/pick "CORP\ann \$ \"" a\ b`), env: []string{`WANT=CORP\ann \$ "|a b`},
		want: "ann"},
	{name: "several lines", config: running("{home}/pick\n    --role=a\n    b"), env: []string{"WANT=--role=a|b"},
		want: "ann"},
	{name: "its own shell", config: running(`sh -c 'cat "$HOME/ann.json" 2> /dev/null | cat'`), want: "ann"},
	{name: "slow", config: running("{home}/slow 0.3"), want: "ann"},
	{name: "talkative", config: running("{home}/talkative"), want: "ann"},
	{name: "an expiry from date", config: running(`{home}/edited 's/Z"}/+0000"}/'`), want: "ann"},
	{name: "an expiry from Python", config: running(`{home}/edited 's/T\(..:..:..\)Z/ \1.5+00:00/'`), want: "ann"},
	{name: "a numeric account", config: running(`{home}/edited 's/:1,/:1.0,"AccountId":111111111111,/'`), want: "ann"},

	{name: "a tilde", config: running("~/pick"), want: "ann", lenient: true},
	{name: "a pipe", config: running("cat ~/ann.json | cat"), want: "ann", lenient: true},
	{name: "all in quotes", config: running(`"{home}/pick a"`), env: []string{"WANT=a"}, want: "ann", lenient: true},
	{name: "a greeting on stdout", config: running("{home}/chatty") + "\n{bob}"},
	{name: "another version", config: running(`{home}/edited s/:1,/:2,/`)},
}
