package awsapi

import (
	"context"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

type service struct {
	name    string // in host names, signatures and IAM actions
	sdkID   string // in settings, such as AWS_ENDPOINT_URL_AUTO_SCALING
	version string
	// govCloudIsFIPS means that the ordinary endpoint in GovCloud is also the FIPS one.
	govCloudIsFIPS bool
}

var (
	autoScaling = service{name: "autoscaling", sdkID: "Auto Scaling", version: "2011-01-01", govCloudIsFIPS: true}
	rds         = service{name: "rds", sdkID: "RDS", version: "2014-10-31", govCloudIsFIPS: true}
	ecs         = service{name: "ecs", sdkID: "ECS", version: "AmazonEC2ContainerServiceV20141113"}
	kms         = service{name: "kms", sdkID: "KMS", version: "TrentService"}
)

// endpoint returns the service's URL, by the SDK's rules.
func (s service) endpoint(ctx context.Context, config aws.Config) (string, error) {
	if config.Region == "" {
		return "", target.ErrNoRegion
	}
	// Systems Manager's client knows the settings, and the domain of each partition.
	options := ssm.NewFromConfig(config).Options()
	fips := options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled
	dualStack := options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled

	if configured := s.configuredEndpoint(ctx, config); configured != "" {
		if fips || dualStack {
			return "", &hint.Error{
				Problem: "an endpoint's URL excludes FIPS and dual-stack",
				Hint:    "Turn those off, and give such an endpoint's own URL.",
			}
		}
		return strings.TrimSuffix(configured, "/") + "/", nil
	}
	if !target.IsRegion(config.Region) {
		return "", &hint.Error{Problem: config.Region + " is not a region", Hint: "Give a region such as eu-west-1."}
	}
	parameters := ssm.EndpointParameters{Region: &config.Region, UseDualStack: &dualStack}
	sibling, err := ssm.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, parameters)
	if err != nil {
		return "", err
	}
	_, domain, _ := strings.Cut(sibling.URI.Host, ".")
	fipsAlready := s.govCloudIsFIPS && !dualStack && strings.HasPrefix(config.Region, "us-gov-")
	if fips && !fipsAlready {
		return "https://" + s.name + "-fips." + domain + "/", nil
	}
	return "https://" + s.name + "." + domain + "/", nil
}

// endpointSource is the environment's settings, or a profile's.
type endpointSource interface {
	GetServiceBaseEndpoint(ctx context.Context, sdkID string) (string, bool, error)
}

// configuredEndpoint prefers the environment to the profile, and within each the service's own setting.
func (s service) configuredEndpoint(ctx context.Context, config aws.Config) string {
	general := aws.ToString(config.BaseEndpoint)
	ignored, _, _ := awsconfig.GetIgnoreConfiguredEndpoints(ctx, config.ConfigSources)
	ownVariable := "AWS_ENDPOINT_URL_" + strings.ToUpper(strings.ReplaceAll(s.sdkID, " ", "_"))
	if ignored || os.Getenv("AWS_ENDPOINT_URL") != "" && os.Getenv(ownVariable) == "" {
		return general
	}
	for _, source := range config.ConfigSources {
		settings, ok := source.(endpointSource)
		if !ok {
			continue
		}
		if own, found, _ := settings.GetServiceBaseEndpoint(ctx, s.sdkID); found {
			return own
		}
	}
	return general
}
