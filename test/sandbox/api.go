package sandbox

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// Operation names an API call.
type Operation string

// The operations that the Sandbox serves.
const (
	StartSession                Operation = "StartSession"
	ResumeSession               Operation = "ResumeSession"
	TerminateSession            Operation = "TerminateSession"
	GetConnectionStatus         Operation = "GetConnectionStatus"
	DescribeInstanceInformation Operation = "DescribeInstanceInformation"
	ListTagsForResource         Operation = "ListTagsForResource"
	// SendCommand takes InstanceIds, and no Targets.
	SendCommand Operation = "SendCommand"
	// GetCommandInvocation always fails the first time that it is asked about
	// an invocation, with InvocationDoesNotExist.
	GetCommandInvocation Operation = "GetCommandInvocation"
	// OpenDataChannel is the websocket upgrade.
	OpenDataChannel    Operation = "OpenDataChannel"
	SendSSHPublicKey   Operation = "SendSSHPublicKey"
	DescribeInstances  Operation = "DescribeInstances"
	StartInstances     Operation = "StartInstances"
	GetConsoleOutput   Operation = "GetConsoleOutput"
	AssumeRole         Operation = "AssumeRole"
	GetCallerIdentity  Operation = "GetCallerIdentity"
	GetRoleCredentials Operation = "GetRoleCredentials"
	GenerateDataKey    Operation = "GenerateDataKey"
	ExecuteCommand     Operation = "ExecuteCommand"
	DescribeTasks      Operation = "DescribeTasks"
	// AssumeRoleWithWebIdentity takes the tokens that WebIdentityToken makes.
	AssumeRoleWithWebIdentity Operation = "AssumeRoleWithWebIdentity"
)

// The operations that find groups, containers and databases.
const (
	DescribeAutoScalingGroups Operation = "DescribeAutoScalingGroups"
	ListTasks                 Operation = "ListTasks"
	DescribeDBInstances       Operation = "DescribeDBInstances"
	DescribeDBClusters        Operation = "DescribeDBClusters"
	DescribeCluster           Operation = "DescribeCluster"
)

// The operations that are served only as far as Packer's amazon-ebs builder needs.
const (
	RunInstances Operation = "RunInstances"
	// StopInstances and TerminateInstances take effect at once, and end sessions.
	StopInstances      Operation = "StopInstances"
	TerminateInstances Operation = "TerminateInstances"
	DescribeImages     Operation = "DescribeImages"
	CreateImage        Operation = "CreateImage"
	// CreateTags tags only images.
	CreateTags             Operation = "CreateTags"
	CreateKeyPair          Operation = "CreateKeyPair"
	DeleteKeyPair          Operation = "DeleteKeyPair"
	CreateSecurityGroup    Operation = "CreateSecurityGroup"
	DescribeSecurityGroups Operation = "DescribeSecurityGroups"
	DeleteSecurityGroup    Operation = "DeleteSecurityGroup"
	DescribeRegions        Operation = "DescribeRegions"
	DescribeVolumes        Operation = "DescribeVolumes"
	GetInstanceProfile     Operation = "GetInstanceProfile"
)

var (
	ssmService      = service{"ssm", jsonRPC}
	messagesService = service{"ssmmessages", restJSON}
	connectService  = service{"ec2-instance-connect", jsonRPC}
	ec2Service      = service{"ec2", ec2XML}
	stsService      = service{"sts", queryXML}
	kmsService      = service{"kms", jsonRPC}
	ecsService      = service{"ecs", jsonRPC}
	scalingService  = service{"autoscaling", queryXML}
	rdsService      = service{"rds", queryXML}
	eksService      = service{"eks", restJSON}
	iamService      = service{"iam", queryXML}
	ssoService      = service{"sso", restJSON}
)

type endpoint struct {
	service service
	// prepare reads the input and notes it in r.call, so that a refused call is
	// recorded in full. The operation takes effect only if the action is run.
	prepare func(*Sandbox, *request) action
}

type action func() (reply, *apiError)

var endpoints = map[Operation]endpoint{
	StartSession:                {ssmService, (*Sandbox).startSession},
	ResumeSession:               {ssmService, (*Sandbox).resumeSession},
	TerminateSession:            {ssmService, (*Sandbox).terminateSession},
	GetConnectionStatus:         {ssmService, (*Sandbox).getConnectionStatus},
	DescribeInstanceInformation: {ssmService, (*Sandbox).describeInstanceInformation},
	ListTagsForResource:         {ssmService, (*Sandbox).listTagsForResource},
	SendCommand:                 {ssmService, (*Sandbox).sendCommand},
	GetCommandInvocation:        {ssmService, (*Sandbox).getCommandInvocation},
	OpenDataChannel:             {messagesService, (*Sandbox).openDataChannel},
	SendSSHPublicKey:            {connectService, (*Sandbox).sendSSHPublicKey},
	DescribeInstances:           {ec2Service, (*Sandbox).describeInstances},
	StartInstances:              {ec2Service, (*Sandbox).startInstances},
	GetConsoleOutput:            {ec2Service, (*Sandbox).getConsoleOutput},
	AssumeRole:                  {stsService, (*Sandbox).assumeRole},
	AssumeRoleWithWebIdentity:   {stsService, (*Sandbox).assumeRoleWithWebIdentity},
	GetCallerIdentity:           {stsService, (*Sandbox).getCallerIdentity},
	GetRoleCredentials:          {ssoService, (*Sandbox).getRoleCredentials},
	GenerateDataKey:             {kmsService, (*Sandbox).generateDataKey},
	ExecuteCommand:              {ecsService, (*Sandbox).executeCommand},
	DescribeTasks:               {ecsService, (*Sandbox).describeTasks},

	DescribeAutoScalingGroups: {scalingService, (*Sandbox).describeAutoScalingGroups},
	ListTasks:                 {ecsService, (*Sandbox).listTasks},
	DescribeDBInstances:       {rdsService, (*Sandbox).describeDBInstances},
	DescribeDBClusters:        {rdsService, (*Sandbox).describeDBClusters},
	DescribeCluster:           {eksService, (*Sandbox).describeCluster},

	DescribeInstanceConnectEndpoints: {ec2Service, (*Sandbox).describeInstanceConnectEndpoints},
	OpenTunnel:                       {tunnelService, (*Sandbox).openTunnel},

	RegisterClient:           {oidcService, (*Sandbox).registerClient},
	StartDeviceAuthorization: {oidcService, (*Sandbox).startDeviceAuthorization},
	CreateToken:              {oidcService, (*Sandbox).createToken},
	CreateOAuth2Token:        {signInService, (*Sandbox).createOAuth2Token},

	RunInstances:           {ec2Service, (*Sandbox).runInstances},
	StopInstances:          {ec2Service, (*Sandbox).stopInstances},
	TerminateInstances:     {ec2Service, (*Sandbox).terminateInstances},
	DescribeImages:         {ec2Service, (*Sandbox).describeImages},
	CreateImage:            {ec2Service, (*Sandbox).createImage},
	CreateTags:             {ec2Service, (*Sandbox).createTags},
	CreateKeyPair:          {ec2Service, (*Sandbox).createKeyPair},
	DeleteKeyPair:          {ec2Service, (*Sandbox).deleteKeyPair},
	CreateSecurityGroup:    {ec2Service, (*Sandbox).createSecurityGroup},
	DescribeSecurityGroups: {ec2Service, (*Sandbox).describeSecurityGroups},
	DeleteSecurityGroup:    {ec2Service, (*Sandbox).deleteSecurityGroup},
	DescribeRegions:        {ec2Service, (*Sandbox).describeRegions},
	DescribeVolumes:        {ec2Service, (*Sandbox).describeVolumes},
	GetInstanceProfile:     {iamService, (*Sandbox).getInstanceProfile},
}

const maxBody = 1 << 20

type request struct {
	*http.Request
	endpoint  endpoint
	body      []byte
	form      url.Values
	malformed error
	caller    identity
	call      Call
	failure   Failure // that was injected
}

// pageToken returns the token of the page to serve.
func (r *request) pageToken() string {
	if r.failure == RepeatedPage {
		return ""
	}
	return r.call.PageToken
}

// decode reads a JSON input. If it fails, the action is never run.
func (r *request) decode(input any) {
	r.malformed = json.Unmarshal(r.body, input)
}

func (r *request) operation() Operation {
	if _, op, ok := strings.Cut(r.Header.Get("X-Amz-Target"), "."); ok {
		return Operation(op)
	}
	switch {
	case strings.HasPrefix(r.URL.Path, channel.PathPrefix):
		return OpenDataChannel
	case strings.HasPrefix(r.URL.Path, clustersPath):
		return DescribeCluster
	case r.URL.Path == "/openTunnel":
		return OpenTunnel
	case r.URL.Path == "/federation/credentials":
		return GetRoleCredentials
	case r.URL.Path == "/v1/token":
		return CreateOAuth2Token
	case oidcPaths[r.URL.Path] != "":
		return oidcPaths[r.URL.Path]
	}
	r.form, r.malformed = url.ParseQuery(string(r.body))
	return Operation(r.form.Get("Action"))
}

func (s *Sandbox) serveHTTP(w http.ResponseWriter, hr *http.Request) {
	if hr.Method == http.MethodConnect {
		s.proxied.add(hr.Host)
	}
	if hr.Method == http.MethodConnect && s.opts.Intercept {
		s.tunnel(w, hr)
		return
	}
	if s.oidc.servePage(w, hr) || s.signIn.servePage(w, hr) {
		return
	}
	body, err := io.ReadAll(io.LimitReader(hr.Body, maxBody))
	if err != nil {
		return
	}
	r := &request{Request: hr, body: body}
	op := r.operation()
	var known bool
	if r.endpoint, known = endpoints[op]; !known {
		ssmService.writeError(w, badRequest("UnknownOperationException", "The sandbox has no operation %q.", op))
		return
	}
	r.call.Operation, r.call.PageToken = op, r.form.Get("NextToken")
	r.call.Action = r.endpoint.service.name + ":" + string(op)

	oneWay := s.opts.RTT / 2
	if op == OpenDataChannel {
		oneWay = 0 // The channel has its own delay.
	}
	s.sleep(oneWay)
	out, failure := s.perform(r)
	s.sleep(oneWay)
	switch {
	case r.failure == EmptyReply:
		w.WriteHeader(http.StatusOK)
	case r.failure == CutReply && failure != nil:
		writeHalf(w, func(w http.ResponseWriter) { r.endpoint.service.writeError(w, failure) })
	case r.failure == CutReply && (op == OpenDataChannel || op == OpenTunnel):
		panic(http.ErrAbortHandler) // An upgrade has no body to cut, so the connection just closes.
	case r.failure == CutReply:
		writeHalf(w, func(w http.ResponseWriter) { r.endpoint.service.writeReply(w, op, out) })
	case failure != nil:
		r.endpoint.service.writeError(w, failure)
	case op == OpenDataChannel:
		s.channel.ServeHTTP(w, hr)
	case op == OpenTunnel:
		out.(http.Handler).ServeHTTP(w, hr)
	default:
		r.endpoint.service.writeReply(w, op, out)
	}
}

// perform runs r, unless it is refused, and keeps the record of it.
func (s *Sandbox) perform(r *request) (out reply, failure *apiError) {
	r.call.Time = time.Now()
	act := r.endpoint.prepare(s, r)
	if s.needsSignature(r) {
		failure = s.authenticate(r)
	}
	finish := s.controls.record(r.call)

	fault := s.controls.takeFault(r.call)
	if injected := s.suffer(r, fault); injected != nil {
		failure = injected
	}
	if failure == nil {
		failure = s.controls.admit(r)
	}
	if failure == nil && r.malformed != nil {
		failure = badRequest("SerializationException", "%v", r.malformed)
	}
	if failure == nil {
		out, failure = act()
	}
	finish(r.call, failure)
	s.sleep(fault.DelayReply)
	return out, failure
}

func (s *Sandbox) needsSignature(r *request) bool {
	switch r.call.Operation {
	case GetRoleCredentials, AssumeRoleWithWebIdentity, RegisterClient, StartDeviceAuthorization, CreateToken,
		CreateOAuth2Token:
		return false
	case OpenDataChannel:
		return !s.opts.AllowUnsigned || r.Header.Get("Authorization") != ""
	}
	return true
}
