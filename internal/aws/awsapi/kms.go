package awsapi

import "context"

// A DataKey is a secret key, and the same key encrypted under one of KMS's.
type DataKey struct {
	Plaintext      []byte
	CiphertextBlob []byte
}

// GenerateDataKey makes a key that can be decrypted only with the same encryption context.
func (c Client) GenerateDataKey(
	ctx context.Context, keyID string, size int, encryptionContext map[string]string,
) (DataKey, error) {
	input := struct {
		KeyID             string `json:"KeyId"`
		NumberOfBytes     int
		EncryptionContext map[string]string
	}{keyID, size, encryptionContext}
	var output DataKey
	err := c.callJSON(ctx, kms, "GenerateDataKey", input, &output)
	return output, err
}
