package gateway

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/objects"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// OpenStore returns the store that a configuration names. It uses no network.
func OpenStore(config *policy.Config) (objects.Store, error) {
	if !config.Store.InS3() {
		return objects.Folder(config.StateDir), nil
	}
	awsConfig, err := awsconfig.Load(context.Background(), awsconfig.Options{Region: config.Region})
	if err != nil {
		return nil, err
	}
	return objects.NewS3(awsConfig, config.Store.Bucket, config.Store.Prefix), nil
}

// openCheckedStore refuses a bucket that can never work. One that is only out of reach does not stop
// the start, since listed keys work without it.
func openCheckedStore(config *policy.Config, logger *zap.Logger) (objects.Store, error) {
	store, err := OpenStore(config)
	bucket, inS3 := store.(*objects.S3)
	if !inS3 {
		return store, err
	}
	err = bucket.Check(context.Background())
	if errors.Is(err, objects.ErrUnusable) {
		return nil, err
	}
	if err != nil {
		logger.Error("cannot use the store; starting without it", zap.Error(err))
	}
	return store, nil
}
