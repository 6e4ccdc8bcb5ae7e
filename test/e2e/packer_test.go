package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func packer(r *rig.Rig, arguments ...string) *rig.Command {
	return r.Command("packer", arguments...).With("CHECKPOINT_DISABLE=1", "PACKER_NO_COLOR=1", "AWS_POLL_DELAY_SECONDS=1")
}

func built(r *rig.Rig, name string) string {
	return filepath.Join(r.Launched()[0].Home(sandbox.DefaultUser), name)
}

func TestPackerBuildsThroughAReboot(t *testing.T) {
	r := quick(t, sandbox.Options{})
	usePlugin(r)
	data := rig.Noise(2 << 20)
	r.Write("sent", data)
	template, _ := filepath.Abs("testdata/reboot.json")
	build := packer(r, "build", "-var", "endpoint="+r.URL(), "-var", "source_ami="+sandbox.SourceImage, template).Start()
	rig.Await(t, "the first provisioner", func() bool {
		return len(r.Launched()) > 0 && rig.Exists(built(r, "rebooting"))
	})
	r.Launched()[0].Reboot(time.Second)

	succeeds(t, build)
	rig.Same(t, rig.ReadFile(t, built(r, "copied")), data)
	if n := len(r.Sessions()); len(r.Images()) != 1 || n < 2 || n > 5 {
		t.Errorf("%d images, %d sessions", len(r.Images()), n)
	}
}

func TestPackerBuildsTheLinuxExampleWithAnsible(t *testing.T) {
	r := quick(t, sandbox.Options{})
	useAnsible(r, "1s")
	r.Setenv("ANSIBLE_CONFIG", "")
	r.Setenv("ANSIBLE_SSH_ARGS", "-F "+r.Write("bare", r.Isolation()))
	playbook, err := filepath.EvalSymlinks(tools.Need(t, "ansible-playbook"))
	if err != nil {
		t.Fatal(err)
	}
	r.Setenv("ANSIBLE_PYTHON_INTERPRETER", "ansible-python")
	if err := os.Symlink(playbook, filepath.Join(filepath.Dir(usePlugin(r)), "ansible-playbook")); err != nil {
		t.Fatal(err)
	}
	variables := []string{
		"-var", "region=" + r.Region(), "-var", "source_ami=" + sandbox.SourceImage, "-var", "instance_profile=builder",
	}

	build := append([]string{"build", "-var", "ec2_endpoint=" + r.URL()}, variables...)
	succeeds(t, packer(r, append(build, rig.RepoPath("examples/packer/linux.pkr.hcl"))...))
	rig.Same(t, rig.ReadFile(t, built(r, "built-by-shell"))+rig.ReadFile(t, built(r, "built-by-ansible")),
		"Linux\nansible\n")
	documents := ""
	for _, call := range r.Calls(sandbox.StartSession) {
		documents += call.Document + " "
	}
	rig.Contains(t, documents, sandbox.ForwardDocument, sandbox.SSHDocument)

	validate := append([]string{"validate"}, variables...)
	succeeds(t, packer(r, append(validate, rig.RepoPath("examples/packer/windows.pkr.hcl"))...))
}
