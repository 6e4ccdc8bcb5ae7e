package sshkeys_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ssm-proxy/ssm-proxy/sshkeys"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func Example() {
	// With a real account, cfg comes from the SDK's config.LoadDefaultConfig.
	standIn, err := sandbox.Start(sandbox.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = standIn.Close() }()
	cfg, instance := standIn.AWSConfig(), standIn.Instances()[0]

	// For a minute after the push, ssh.PublicKeys(key) logs in.
	key, err := sshkeys.NewSigner(sshkeys.Ed25519)
	if err != nil {
		log.Fatal(err)
	}
	err = sshkeys.InstanceConnect{Config: cfg}.Push(context.Background(), instance.ID(), "ec2-user", key.PublicKey())
	fmt.Println(len(instance.PushedKeys("ec2-user")), err)
	// Output: 1 <nil>
}
