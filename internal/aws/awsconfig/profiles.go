package awsconfig

import (
	"slices"
)

// A ProfileSummary is what the AWS files say of a profile, leaving the environment aside.
type ProfileSummary struct {
	Name   string
	Region string
	// HasCredentials is false for a profile that holds only settings.
	HasCredentials bool
}

// Profiles returns the profiles of both AWS files, sorted by name.
func Profiles() ([]ProfileSummary, error) {
	f, err := readFiles()
	if err != nil {
		return nil, explainLoad(err)
	}
	return f.summaries(), nil
}

func (f *files) summaries() []ProfileSummary {
	var summaries []ProfileSummary
	for _, name := range f.profileNames() {
		p := f.profile(name)
		sources := []string{"role_arn", "sso_account_id", "aws_access_key_id", "login_session", "credential_process"}
		summaries = append(summaries, ProfileSummary{
			Name:           name,
			Region:         p.word("region"),
			HasCredentials: slices.ContainsFunc(sources, func(key string) bool { return p.settings[key] != "" }),
		})
	}
	return summaries
}
