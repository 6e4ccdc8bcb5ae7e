package gateway

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// OpenStore returns the store that a configuration names. It uses no network.
func OpenStore(cfg *config.Config) (store.Store, error) {
	if !cfg.Store.InS3() {
		return store.Folder(cfg.StateDir), nil
	}
	awsConfig, err := awsconfig.Load(context.Background(), awsconfig.Options{Region: cfg.Region})
	if err != nil {
		return nil, err
	}
	return store.NewS3(awsConfig, cfg.Store.Bucket, cfg.Store.Prefix), nil
}

// openCheckedStore refuses a bucket that can never work. One that is only out of reach does not stop
// the start, since listed keys work without it.
func openCheckedStore(cfg *config.Config, logger *zap.Logger) (store.Store, error) {
	objects, err := OpenStore(cfg)
	bucket, inS3 := objects.(*store.S3)
	if !inS3 {
		return objects, err
	}
	err = bucket.Check(context.Background())
	if errors.Is(err, store.ErrUnusable) {
		return nil, err
	}
	if err != nil {
		logger.Error("cannot use the store; starting without it", zap.Error(err))
	}
	return objects, nil
}
