package proxy_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"

	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func Example() {
	// With a real account, cfg comes from the SDK's config.LoadDefaultConfig.
	standIn, err := sandbox.Start(sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "Web-01"}}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = standIn.Close() }()
	standIn.Instances()[0].Serve(13, func(conn net.Conn) { _, _ = io.WriteString(conn, "hello from the instance") })
	ctx, cfg := context.Background(), standIn.AWSConfig()

	instance, err := proxy.Directory{Config: cfg}.Resolve(ctx, "web-01")
	if err != nil {
		log.Fatal(err)
	}
	dialer := proxy.Dialer{Config: cfg}
	conn, err := dialer.Dial(ctx, instance.ID, 13)
	if err != nil {
		log.Fatal(err, "\n", proxy.Explain(err).Hint)
	}
	defer func() { _ = conn.Close() }()

	greeting, err := io.ReadAll(conn)
	fmt.Println(string(greeting), err)
	// Output: hello from the instance <nil>
}
