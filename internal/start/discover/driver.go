package discover

// With spare nodes, the rankshim that starts the step serves the rendezvous, and
// leaves its contact info in the step's environment.

// DriverVariable holds that contact info.
const DriverVariable = "RANKSHIM_DRIVER"

// NewDriver returns the meeting point for the process that starts a step, and the
// value of DriverVariable for the step's tasks. The job and its secret are random.
func NewDriver(node string) (*MeetingPoint, string) {
	c := newContactInfo(node)
	return c.meetingPoint("a step of our own", node, true), c.String()
}

// OfDriver returns the meeting point for a task of that step.
func OfDriver(contact, node string) (*MeetingPoint, error) {
	c, err := parseContactInfo(contact)
	if err != nil {
		return nil, err
	}
	return c.meetingPoint("the rankshim that started the step", node, false), nil
}
