// Package sshkeys makes short-lived SSH keys, gets them onto AWS instances, and remembers
// the instances' host keys.
//
// To log in from Go, use DialSSH in package proxy, which does all of this. These are its parts:
//
//   - [NewSigner] makes a key in memory.
//   - [InstanceConnect] and [RunCommand] have an instance accept a key for about a minute.
//     Push while the connection is being opened, and again if that takes over 30 seconds.
//   - [Pins] checks a host key against the first one seen. [ConsoleHostKeys] finds the keys
//     that an instance printed when it first booted, which can vouch for that first one.
package sshkeys
