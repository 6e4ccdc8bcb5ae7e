package console

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/kms"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// DataKey makes the key of an encrypted session, as [datachannel.Shell] asks.
type DataKey func(ctx context.Context, keyID, challenge string) (key, encryptedKey []byte, err error)

// KeyFromKMS has KMS make the key, bound to the session and its target as the agent expects.
func KeyFromKMS(config aws.Config, sessionID, targetID string) DataKey {
	return func(ctx context.Context, keyID, challenge string) (key, encryptedKey []byte, err error) {
		encryptionContext := map[string]string{"aws:ssm:SessionId": sessionID, "aws:ssm:TargetId": targetID}
		if challenge != "" {
			encryptionContext["aws:ssm:RandomChallenge"] = challenge
		}
		generated, err := kms.NewFromConfig(config).GenerateDataKey(ctx, &kms.GenerateDataKeyInput{
			KeyId: &keyID, NumberOfBytes: aws.Int32(64), EncryptionContext: encryptionContext,
		})
		if err != nil {
			return nil, nil, err
		}
		return generated.Plaintext, generated.CiphertextBlob, nil
	}
}
