package awsconfig

const (
	asAnn   = "[default]\n{ann}\n"
	inParis = asAnn + "region = eu-west-3\n"
	// viaServices sends STS's calls to the sandbox, and all others astray.
	viaServices = asAnn + "endpoint_url = {astray}\nservices = s\n[services s]\nsts =\n  endpoint_url = {sandbox}\n"
)

var (
	noRegion = []string{"AWS_REGION", "AWS_DEFAULT_REGION"}
	// byName takes AWS's own host names, which the sandbox serves as the web proxy.
	byName     = []string{"AWS_ENDPOINT_URL", "AWS_CA_BUNDLE={ca}"}
	onInstance = []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT={metadata}", "AWS_EC2_METADATA_DISABLED=0"}
)

var variableSetups = []setup{
	{name: "both region variables", config: inParis, want: "ann",
		env: []string{"AWS_REGION=eu-west-1", "AWS_DEFAULT_REGION=eu-west-2"}},
	{name: "AWS_DEFAULT_REGION", config: inParis, env: []string{"AWS_REGION", "AWS_DEFAULT_REGION=eu-west-2"},
		want: "ann"},
	{name: "AWS_DEFAULT_PROFILE and its region", config: inParis + "[profile b]\n{bob}\nregion = eu-north-1",
		env: with(noRegion, "AWS_DEFAULT_PROFILE=b"), want: "bob"},
	{name: "exported keys and the profile's region", config: inParis, env: with(bobsKeys, noRegion...), want: "bob"},
	{name: "an empty region", config: inParis, env: with(byName, "AWS_REGION="), want: "ann", lenient: true},
	{name: "an empty profile", config: asAnn, env: []string{"AWS_PROFILE="}, want: "ann", lenient: true},
	{name: "empty keys", config: asAnn, want: "ann",
		env: []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SESSION_TOKEN="}},
	{name: "an empty file name", config: asAnn, credentials: "[default]\n{bob}",
		env: []string{"AWS_SHARED_CREDENTIALS_FILE="}, want: "ann"},
	{name: "both token variables", want: tempUser, env: []string{"AWS_ACCESS_KEY_ID={temp.id}",
		"AWS_SECRET_ACCESS_KEY={temp.secret}", "AWS_SECURITY_TOKEN={temp.token}", "AWS_SESSION_TOKEN=stale"}},
	{name: "what export-credentials prints", want: "bob",
		env: with(bobsKeys, "AWS_CREDENTIAL_EXPIRATION=2099-01-01T00:00:00+00:00", "AWS_ACCOUNT_ID=111111111111")},
	{name: "AWS_CREDENTIAL_FILE", env: with(inTask, "AWS_CREDENTIAL_FILE=~/ec2-keys"), want: "ann"},
	{name: "a missing AWS_CREDENTIAL_FILE", env: with(inTask, "AWS_CREDENTIAL_FILE=~/gone"), refusal: "gone"},
	{name: "a web token's session name", env: with(webToken, "AWS_ROLE_SESSION_NAME=me"), want: "role/me by a token"},
	{name: "an empty web token beside the profile's", credentials: asAnn,
		config: "[default]\n{role}\nweb_identity_token_file = {home}/my token",
		env:    []string{"AWS_WEB_IDENTITY_TOKEN_FILE="}, want: "ann", refusal: "AWS_WEB_IDENTITY_TOKEN_FILE is empty"},
	{name: "a container's token file", want: tempUser, env: with(inTask[:1],
		"AWS_CONTAINER_AUTHORIZATION_TOKEN=stale", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={home}/sesame")},
	{name: "an instance", env: onInstance, want: tempUser},
	{name: "an instance's region", env: with(onInstance, noRegion...), want: tempUser, refusal: "region"},
	{name: "no instance", env: with(onInstance[:1], "AWS_EC2_METADATA_DISABLED=TRUE"), refusal: "no AWS credentials"},
	{name: "a slow instance", want: tempUser, env: []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT={slow metadata}",
		"AWS_EC2_METADATA_DISABLED=false", "AWS_METADATA_SERVICE_TIMEOUT=60", "AWS_METADATA_SERVICE_NUM_ATTEMPTS=2"}},

	{name: "FIPS on", config: asAnn, env: with(byName, "AWS_USE_FIPS_ENDPOINT=True"), want: "ann"},
	{name: "FIPS 0", config: asAnn + "use_fips_endpoint = true\nuse_dualstack_endpoint = true",
		env: with(byName, "AWS_USE_FIPS_ENDPOINT=0", "AWS_USE_DUALSTACK_ENDPOINT=no"), want: "ann"},
	{name: "FIPS 1", config: asAnn, env: with(byName, "AWS_USE_FIPS_ENDPOINT=1"), want: "ann"},
	{name: "variables that the SDK refuses", config: asAnn, want: "ann", env: []string{
		"AWS_DEFAULTS_MODE=classic", "AWS_DISABLE_REQUEST_COMPRESSION=1", "AWS_EC2_METADATA_V1_DISABLED=1",
		"AWS_S3_USE_ARN_REGION=yes", "AWS_S3_DISABLE_MULTIREGION_ACCESS_POINTS=0", "AWS_ENABLE_ENDPOINT_DISCOVERY=0",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=0", "AWS_SDK_LOAD_CONFIG=1", "AWS_STS_REGIONAL_ENDPOINTS=legacy"}},
	{name: "retries", config: asAnn, env: []string{"AWS_RETRY_MODE=adaptive", "AWS_MAX_ATTEMPTS= 500"}, want: "ann"},
	{name: "boto3's retries", config: asAnn, env: []string{"AWS_RETRY_MODE=legacy", "AWS_MAX_ATTEMPTS=-1"},
		want: "ann", lenient: true},

	{name: "a service's endpoint", config: asAnn, want: "ann",
		env: []string{"AWS_ENDPOINT_URL={astray}", "AWS_ENDPOINT_URL_STS={sandbox}/"}},
	{name: "the variable over the services",
		config: asAnn + "services = s\n[services s]\nsts =\n endpoint_url = {astray}",
		env:    []string{"AWS_ENDPOINT_URL_STS="}, want: "ann"},
	{name: "the services", config: viaServices, env: []string{"AWS_ENDPOINT_URL"}, want: "ann"},
	{name: "an empty endpoint", config: asAnn + "endpoint_url = {sandbox}", env: []string{"AWS_ENDPOINT_URL="},
		want: "ann"},
	{name: "an empty endpoint beside the services", config: viaServices, env: []string{"AWS_ENDPOINT_URL="},
		want: "ann", refusal: "AWS_ENDPOINT_URL is empty"},
	{name: "endpoints ignored", config: asAnn, want: "ann", env: []string{
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true", "AWS_ENDPOINT_URL_STS={astray}", "AWS_CA_BUNDLE={ca}"}},
	{name: "endpoints heeded again", config: asAnn + "ignore_configured_endpoint_urls = true",
		env: []string{"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="}, want: "ann"},
	{name: "a proxy in lower case", config: asAnn, env: with(byName, "https_proxy={sandbox}", "HTTPS_PROXY={astray}"),
		want: "ann"},
}

// trusting reaches the sandbox through a server with certificates of its own.
func trusting(server string, settings ...string) []string {
	return with(settings, "AWS_ENDPOINT_URL={"+server+"}", "AWS_MAX_ATTEMPTS=1")
}

var trustSetups = []setup{
	{name: "AWS_CA_BUNDLE over the rest", config: asAnn + "ca_bundle = {ca}", want: "ann",
		env: trusting("inspector", "AWS_CA_BUNDLE={home}/inspector.pem",
			"REQUESTS_CA_BUNDLE={ca}", "SSL_CERT_FILE={ca}")},
	{name: "ca_bundle over REQUESTS_CA_BUNDLE", config: asAnn + "ca_bundle = {home}/inspector.pem",
		env: trusting("inspector", "REQUESTS_CA_BUNDLE={ca}"), want: "ann"},
	{name: "REQUESTS_CA_BUNDLE over SSL_CERT_FILE", config: asAnn, want: "ann",
		env: trusting("inspector", "REQUESTS_CA_BUNDLE={home}/inspector.pem", "SSL_CERT_FILE={ca}")},
	{name: "bundles do not add up", config: asAnn + "ca_bundle = {ca}", refusal: "ca_bundle names",
		env: trusting("inspector", "REQUESTS_CA_BUNDLE={home}/inspector.pem", "SSL_CERT_FILE={home}/inspector.pem")},
	{name: "a bundle for a role", config: "[default]\n" + fromAnn + "ca_bundle = {home}/inspector.pem\n" +
		"[profile ann]\n{ann}\nca_bundle = {ca}", env: trusting("inspector"), want: "role by ann"},
	{name: "a bundle under a tilde", config: asAnn, env: trusting("inspector", "AWS_CA_BUNDLE=~/inspector.pem"),
		want: "ann"},
	{name: "a bundle from Notepad", config: asAnn, env: trusting("inspector", "AWS_CA_BUNDLE={home}/notepad.pem"),
		want: "ann"},
	{name: "an empty bundle", config: asAnn + "ca_bundle = {home}/inspector.pem",
		env: trusting("inspector", "AWS_CA_BUNDLE="), want: "ann", lenient: true},
	{name: "a missing bundle", config: asAnn, env: trusting("inspector", "REQUESTS_CA_BUNDLE={home}/gone"),
		refusal: "REQUESTS_CA_BUNDLE"},
	{name: "negative serial numbers", config: asAnn, env: trusting("negative", "AWS_CA_BUNDLE={home}/negative.pem"),
		want: "ann"},
	{name: "OpenSSL's own format", config: asAnn, env: trusting("inspector", "AWS_CA_BUNDLE={home}/trusted.pem"),
		want: "ann", refusal: "TRUSTED CERTIFICATE"},
	{name: "a CA that Go cannot parse", config: asAnn, env: trusting("sloppy", "AWS_CA_BUNDLE={home}/sloppy.pem"),
		want: "ann", refusal: "duplicate extension"},
}
