package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"raftbus/transport/textfile"
)

const (
	variablePrefix           = "RAFTBUS_"
	dataVariable             = "RAFTBUS_DATA"
	keyVariable              = "RAFTBUS_KEY"
	clusterSecretVariable    = "RAFTBUS_CLUSTER_SECRET"
	connectionStringVariable = "RAFTBUS_CONNECTION_STRING"
	caFileVariable           = "RAFTBUS_CA_FILE"
)

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// flagsFromEnvironment is a PreRunE that fills each flag that was not given from its variable.
func flagsFromEnvironment(command *cobra.Command, _ []string) (err error) {
	flags := command.Flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag.Name)
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flag.Changed && !isServiceLink(variable, value) {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, setErr))
			}
		}
	})
	return err
}

// hasSecret reports whether a variable or its _FILE form is set.
func hasSecret(variable string) bool {
	return strings.TrimSpace(os.Getenv(variable)) != "" || os.Getenv(variable+"_FILE") != ""
}

// secret returns the value of a variable, or the content of the file that its _FILE form names,
// without the white space around it. It is empty if neither is set.
func secret(variable string) (string, error) {
	value, file := strings.TrimSpace(os.Getenv(variable)), os.Getenv(variable+"_FILE")
	if file == "" {
		return value, nil
	}
	if value != "" {
		return "", wrongCallf("both %s and %s_FILE are set: keep one", variable, variable)
	}
	text, err := textfile.Read(file)
	if err != nil {
		// The path is left out, in case the secret itself was put in this variable.
		if failure, ok := errors.AsType[*os.PathError](err); ok {
			err = failure.Err
		}
		return "", wrongCallf("cannot read the file that %s_FILE names: %w", variable, err)
	}
	if value = strings.TrimSpace(string(text)); value == "" {
		return "", wrongCallf("%s_FILE: %s is empty", variable, file)
	}
	return value, nil
}
