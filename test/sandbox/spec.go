package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// Platform is an operating system, as SSM names it.
type Platform string

// The platforms. A Windows instance has Linux's sshd and login shell all the
// same: only the APIs, Run Command and the administrators' key file differ.
const (
	Linux   Platform = "Linux"
	Windows Platform = "Windows"
)

// Administrator is the Windows user whose keys are in AdministratorsKeys.
const Administrator = "Administrator"

// InstanceSpec describes an instance. The zero value is running and connected.
type InstanceSpec struct {
	// ID is made up if empty. One that begins "mi-" is unknown to EC2.
	ID string
	// Name is the Name tag, and Tags are the others. On an mi- node Name is the
	// name from its activation, which is no tag.
	Name  string
	Tags  map[string]string
	State State
	// Region and Account decide who sees the instance. The defaults are
	// Options.Region and Account.
	Region  string
	Account string
	// Platform is that of System by default.
	Platform Platform
	// System is AmazonLinux by default, or WindowsServer if Platform is Windows.
	System System
	// Zone is the region's first by default, Type is t3.micro, Image is that of System, and Launched is now.
	Zone     string
	Type     string
	Image    string
	Launched time.Time
	// PrivateIP, PrivateDNS and ComputerName are made up if empty.
	PrivateIP    string
	PrivateDNS   string
	ComputerName string
	// VPC and Subnet are DefaultVPC and DefaultSubnet if empty.
	VPC    string
	Subnet string
	// SecondaryIPs are found only by the network-interface filter.
	SecondaryIPs []string
	// Group is the Auto Scaling group, and LifecycleState the instance's state in it: InService by default.
	Group          string
	LifecycleState string
	// Xen means not Nitro, so that GetConsoleOutput refuses Latest.
	Xen bool

	// AgentVersion is channel.DefaultAgentVersion by default. It decides which
	// documents work, and how forwarding does.
	AgentVersion string
	// Disconnected means that the agent is not connected to SSM.
	Disconnected bool
	// StalePing means that SSM lists it as online all the same, as it does for some minutes.
	StalePing bool
	// Unmanaged means that it never has been, so that SSM does not list it.
	Unmanaged bool
	// NoInstanceConnect means that pushes succeed, but sshd never sees the keys.
	// It is always so on Windows.
	NoInstanceConnect bool
	// BootTime is how long the instance is pending after StartInstances or
	// RunInstances.
	BootTime time.Duration
	// FailsToStart means that it is then stopped again, as when the caller may not
	// use the key of its volume.
	FailsToStart bool
	// AgentDelay is how much longer the agent takes to connect.
	AgentDelay time.Duration

	// Users are the OS users. The default is the user of System, if that is given.
	// Otherwise it is ec2-user and ubuntu, or on Windows Administrator.
	Users []string
	// AuthorizedKeys are lines for the first user, as a key pair gives at launch.
	AuthorizedKeys []string
	// MaxStartups is sshd's setting. The default is 1000.
	MaxStartups string
	// HostNames lead to loopback for the forwards of sshd, which knows no other name but localhost.
	HostNames []string
	// KeyScriptCost is the CPU time of each run of Instance Connect's script, about 0.6 s on
	// a real instance. The runs share one core, and one that takes 5 s is a denial.
	KeyScriptCost time.Duration
	// RecentSSHD chooses an OpenSSH of 9.8 or later, which locks out an address after failed logins.
	RecentSSHD bool
	// SSHDConfig is lines for sshd_config, which override the Sandbox's own.
	SSHDConfig []string
}

// withDefaults completes the spec of the Sandbox's index'th instance.
func (spec InstanceSpec) withDefaults(region string, index int) InstanceSpec {
	spec.ID = cmp.Or(spec.ID, fmt.Sprintf("i-0123456789a%06x", 0xbcdef0+index))
	spec.Tags = maps.Clone(spec.Tags)
	spec.State = cmp.Or(spec.State, Running)
	spec.Region = cmp.Or(spec.Region, region)
	spec.Account = cmp.Or(spec.Account, Account)
	spec.Zone = cmp.Or(spec.Zone, spec.Region+"a")
	spec.Type = cmp.Or(spec.Type, "t3.micro")
	if spec.Launched.IsZero() {
		spec.Launched = time.Now()
	}
	if len(spec.Users) == 0 && spec.System.User != "" {
		spec.Users = []string{spec.System.User}
	}
	if spec.Platform == Windows {
		spec.System = cmp.Or(spec.System, WindowsServer)
	}
	spec.System = cmp.Or(spec.System, AmazonLinux)
	spec.Platform = cmp.Or(spec.Platform, spec.System.Platform, Linux)
	spec.Image = cmp.Or(spec.Image, spec.System.Image, SourceImage)
	spec.AgentVersion = cmp.Or(spec.AgentVersion, channel.DefaultAgentVersion)
	spec.PrivateIP = cmp.Or(spec.PrivateIP, fmt.Sprintf("10.0.%d.%d", index/200, 10+index%200))

	domain := spec.Region + ".compute.internal"
	if spec.Region == "us-east-1" {
		domain = "ec2.internal"
	}
	spec.PrivateDNS = cmp.Or(spec.PrivateDNS, "ip-"+strings.ReplaceAll(spec.PrivateIP, ".", "-")+"."+domain)

	users, computer := []string{DefaultUser, "ubuntu"}, spec.PrivateDNS
	if spec.Platform == Windows {
		users, computer = []string{Administrator}, fmt.Sprintf("EC2AMAZ-%07X.WORKGROUP", index)
		spec.NoInstanceConnect = true
	}
	spec.ComputerName = cmp.Or(spec.ComputerName, computer)
	if len(spec.Users) == 0 {
		spec.Users = users
	}
	return spec
}

// hybrid reports whether the machine is outside EC2.
func (spec InstanceSpec) hybrid() bool { return strings.HasPrefix(spec.ID, "mi-") }

func (spec InstanceSpec) allTags() map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, spec.Tags)
	if spec.Name != "" && !spec.hybrid() {
		tags["Name"] = spec.Name
	}
	if spec.Group != "" {
		tags[groupTag] = spec.Group
	}
	return tags
}
