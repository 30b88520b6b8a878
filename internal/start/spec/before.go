package spec

// BeforeCommand returns the file and the environment for --before. It is no rank,
// so it gets only the node's variables, and not the launcher's connection.
func (s *Spec) BeforeCommand(p Placement) (file string, env []string) {
	e := s.Env.Clone()
	e.Set("RANKSHIM_NODE_NAME", s.ID.Node)
	e.Set("RANKSHIM_NODE_ADDR", p.Addr)
	e.SetInt("NODE_RANK", p.NodeRank)
	e.Set("HOSTNAME", s.Self.Hostname)
	e.Unset("RANKSHIM_DRIVER")
	unsetPMI(e)
	return s.beforeFile, e.List()
}
